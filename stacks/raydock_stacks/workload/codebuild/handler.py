"""The Lambda function of a custom resource: starts a build, and answers when it has ended.

The build does not answer for itself, since one that is killed would leave the stack waiting.
"""

import json
import time
from contextlib import suppress
from typing import Any
from urllib.request import Request, urlopen

import boto3
from botocore.exceptions import ClientError

POLL_S = 10
# CloudFormation waits for an hour, and would then give no reason.
DEADLINE_S = 57 * 60
# An invocation ends after 15 minutes, so it hands the wait on when it has this long left.
HANDOVER_MS = 120_000
# How a script marks the line of its log that says why it failed.
ERROR_MARK = "raydock: error: "
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class BuildError(Exception):
    pass


def handler(event: dict[str, Any], context: Any) -> None:
    try:
        if event["RequestType"] != "Delete" and not _finish(event, context):
            return
    except BuildError as error:
        _answer(event, "FAILED", str(error))
    except Exception as error:
        _answer(event, "FAILED", f"{type(error).__name__}: {error}")
    else:
        _answer(event, "SUCCESS", "")


def _finish(event: dict[str, Any], context: Any) -> bool:
    """False if another invocation now does the waiting."""
    codebuild, wanted = boto3.client("codebuild"), event["ResourceProperties"]
    if "Build" not in event:
        # So a rollback cannot fail for what failed the update, such as a quota.
        if wanted.get("Markers") and all(map(_exists, wanted["Markers"])):
            return True
        started = codebuild.start_build(
            projectName=wanted["Project"],
            environmentVariablesOverride=[
                {"name": name, "value": value} for name, value in wanted["Variables"].items()
            ],
            idempotencyToken=event["RequestId"],
        )
        event = {**event, "Build": started["build"]["id"], "Deadline": time.time() + DEADLINE_S}
    while context.get_remaining_time_in_millis() > HANDOVER_MS:
        time.sleep(POLL_S)
        [build] = codebuild.batch_get_builds(ids=[event["Build"]])["builds"]
        if build["buildStatus"] == "SUCCEEDED":
            return True
        if build["buildStatus"] != "IN_PROGRESS":
            raise BuildError(_reason(build, wanted))
        if time.time() > event["Deadline"]:
            codebuild.stop_build(id=build["id"])
            raise BuildError(_reason({**build, "buildStatus": "TIMED_OUT"}, wanted))
    boto3.client("lambda").invoke(
        FunctionName=context.invoked_function_arn, InvocationType="Event", Payload=json.dumps(event)
    )
    return False


def _exists(marker: str) -> bool:
    kind, _, path = marker.partition("://")
    try:
        return _is_image(path) if kind == "ecr" else _is_object(path)
    except ClientError:
        # A new permission takes some seconds to arrive, and a needless build does no harm.
        return False


def _is_object(path: str) -> bool:
    bucket, _, key = path.partition("/")
    found = boto3.client("s3").list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1)
    return [each["Key"] for each in found.get("Contents", [])] == [key]


def _is_image(path: str) -> bool:
    name, _, tag = path.rpartition("/")
    found = boto3.client("ecr").describe_images(repositoryName=name, imageIds=[{"imageTag": tag}])
    # For any other kind, the build runs and says what is wrong.
    return bool(found["imageDetails"][0].get("imageManifestMediaType") == DOCKER_MANIFEST)


def _reason(build: dict[str, Any], wanted: dict[str, Any]) -> str:
    log, phases = build.get("logs", {}), build.get("phases", [])
    said = [each.get("message") for phase in phases for each in phase.get("contexts", [])]
    if "TIMED_OUT" in (build["buildStatus"], *(phase.get("phaseStatus") for phase in phases)):
        said.append("it ran out of time; deploy again")
    if log.get("streamName"):
        with suppress(ClientError):
            tail = boto3.client("logs").get_log_events(
                logGroupName=log["groupName"], logStreamName=log["streamName"], limit=100
            )
            said += [line["message"].partition(ERROR_MARK)[2] for line in tail["events"]]
    why = next(filter(None, reversed(said)), build["buildStatus"]).strip()
    where = log["deepLink"] if log.get("streamName") else f"none, for {build['id']}"
    return f"{wanted['Purpose']} failed: {why[:600]}. Log: {where}"


def _answer(event: dict[str, Any], status: str, reason: str) -> None:
    print(status, reason)
    body = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    # It never changes, so an update is not followed by a delete.
    body["PhysicalResourceId"] = event.get("PhysicalResourceId", event["LogicalResourceId"])
    # The whole answer may have 4,096 bytes.
    body |= {"Status": status, "Reason": reason.encode("ascii", "replace").decode()[:1500]}
    request = Request(
        event["ResponseURL"], json.dumps(body).encode(), {"Content-Type": ""}, method="PUT"
    )
    # If this fails, Lambda runs the event again.
    urlopen(request, timeout=30).close()
