"""The custom resource's function, with botocore checking each call against AWS's API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import ANY, Stubber

from raydock.build.codebuild_script import DOCKER_MANIFEST
from raydock_stacks.workload.codebuild import handler

LINK = "https://console.aws.amazon.com/cloudwatch/home#logEvent:group=g;stream=s"
LOG = {"groupName": "g", "streamName": "s", "deepLink": LINK}
FUNCTION = "arn:aws:lambda:us-west-2:111122223333:function:waiter"


class Deploy:
    """CloudFormation's side, and the answers that AWS is to give."""

    def __init__(self, stubs, url, answers):
        self.aws, self.answers = SimpleNamespace(**stubs), answers
        self.event = {
            **{"RequestType": "Create", "ResponseURL": url, "StackId": "stack"},
            **{"RequestId": "request", "LogicalResourceId": "Run"},
            "ResourceProperties": {"Purpose": "Staging", "Project": "p", "Variables": {"A": "b"}},
        }

    def starts(self):
        variables = [{"name": "A", "value": "b"}]
        call = {"environmentVariablesOverride": variables, "idempotencyToken": "request"}
        started = {"build": {"id": "p:1"}}
        self.aws.codebuild.add_response("start_build", started, {"projectName": "p", **call})

    def polls(self, *statuses, **more):
        for status in statuses:
            builds = {"builds": [{"id": "p:1", "buildStatus": status, **more}]}
            self.aws.codebuild.add_response("batch_get_builds", builds, {"ids": ["p:1"]})

    def invoke(self, polls=99, **changes):
        calls = count()
        context = SimpleNamespace(
            invoked_function_arn=FUNCTION,
            get_remaining_time_in_millis=lambda: 900_000 if next(calls) < polls else 0,
        )
        handler.handler(self.event | changes, context)
        for stub in vars(self.aws).values():
            stub.assert_no_pending_responses()
        return [(answer["Status"], answer["Reason"]) for answer in self.answers]


@pytest.fixture(scope="module")
def clients():
    return {name: boto3.client(name) for name in ("codebuild", "ecr", "lambda", "logs", "s3")}


@pytest.fixture
def deploy(monkeypatch, clients):
    answers = []

    class Responses(BaseHTTPRequestHandler):
        def do_PUT(self):
            # The URL is signed for an empty Content-Type.
            assert self.headers["Content-Type"] == ""
            answers.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Responses)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stubs = {name.replace("lambda", "functions"): Stubber(each) for name, each in clients.items()}
    monkeypatch.setattr(handler, "boto3", SimpleNamespace(client=clients.get))
    monkeypatch.setattr(handler, "POLL_S", 0)
    for stub in stubs.values():
        stub.activate()
    yield Deploy(stubs, f"http://127.0.0.1:{server.server_port}/answer", answers)
    for stub in stubs.values():
        stub.deactivate()
    server.shutdown()
    server.server_close()


def test_the_deploy_goes_on_only_when_the_build_has_succeeded(deploy):
    deploy.starts()
    deploy.polls("IN_PROGRESS", "IN_PROGRESS", "SUCCEEDED")
    assert deploy.invoke() == [("SUCCESS", "")]
    ids = {"StackId": "stack", "RequestId": "request", "LogicalResourceId": "Run"}
    assert ids.items() <= deploy.answers[0].items()


def test_a_failed_build_fails_the_deploy_at_once_with_its_reason_and_its_log(deploy):
    deploy.starts()
    phases = [{"contexts": [{"message": "Error while executing command"}]}]
    deploy.polls("FAILED", logs=LOG, phases=phases)
    lines = ["copying a", "raydock: error: the Hub answers 401\n", "Phase complete"]
    deploy.aws.logs.add_response("get_log_events", {"events": [{"message": m} for m in lines]})
    assert deploy.invoke() == [("FAILED", f"Staging failed: the Hub answers 401. Log: {LINK}")]


def test_a_build_that_never_ran_gives_codebuilds_reason(deploy):
    deploy.starts()
    deploy.polls("FAULT", phases=[{"contexts": [{"message": "cannot find the secret"}]}])
    assert deploy.invoke() == [
        ("FAILED", "Staging failed: cannot find the secret. Log: none, for p:1")
    ]


def test_a_refusal_to_start_is_answered_too(deploy):
    deploy.aws.codebuild.add_client_error("start_build", "AccountLimitExceededException")
    [(status, reason)] = deploy.invoke()
    assert (status, "AccountLimitExceededException" in reason) == ("FAILED", True)


def test_a_long_build_is_handed_to_a_new_invocation_and_not_started_again(deploy, clients):
    sent = {}
    events = clients["lambda"].meta.events
    events.register("provide-client-params", lambda params, **_: sent.update(params))
    deploy.starts()
    deploy.polls("IN_PROGRESS")
    call = {"FunctionName": FUNCTION, "InvocationType": "Event", "Payload": ANY}
    deploy.aws.functions.add_response("invoke", {}, call)
    assert deploy.invoke(polls=1) == []
    deploy.polls("SUCCEEDED")
    assert deploy.invoke(**json.loads(sent["Payload"])) == [("SUCCESS", "")]


def test_a_build_is_stopped_before_cloudformation_would_give_up_without_a_reason(deploy):
    deploy.polls("IN_PROGRESS", logs=LOG)
    deploy.aws.codebuild.add_response("stop_build", {}, {"id": "p:1"})
    deploy.aws.logs.add_client_error("get_log_events", "ResourceNotFoundException")
    assert deploy.invoke(Build="p:1", Deadline=0) == [
        ("FAILED", f"Staging failed: it ran out of time; deploy again. Log: {LINK}")
    ]


@pytest.mark.parametrize("found", ["a.staged", "a.staged.old", None])
def test_an_update_builds_only_without_its_markers_and_keeps_its_identity(deploy, found):
    deploy.event["ResourceProperties"]["Markers"] = ["s3://bucket/a.staged"]
    if found:
        deploy.aws.s3.add_response("list_objects_v2", {"Contents": [{"Key": found}]})
    else:
        deploy.aws.s3.add_client_error("list_objects_v2", "AccessDenied")
    if found != "a.staged":
        deploy.starts()
        deploy.polls("SUCCEEDED")
    assert deploy.invoke(RequestType="Update", PhysicalResourceId="first") == [("SUCCESS", "")]
    assert deploy.answers[0]["PhysicalResourceId"] == "first"


@pytest.mark.parametrize("kind", [DOCKER_MANIFEST, "application/vnd.oci.image.index.v1+json", None])
def test_an_image_that_ecr_holds_is_not_built_again(deploy, kind):
    deploy.event["ResourceProperties"]["Markers"] = ["ecr://assets/abc"]
    asked = {"repositoryName": "assets", "imageIds": [{"imageTag": "abc"}]}
    if kind:
        found = {"imageDetails": [{"imageManifestMediaType": kind}]}
        deploy.aws.ecr.add_response("describe_images", found, asked)
    else:
        deploy.aws.ecr.add_client_error("describe_images", "ImageNotFoundException")
    if kind != DOCKER_MANIFEST:
        deploy.starts()
        deploy.polls("SUCCEEDED")
    assert deploy.invoke() == [("SUCCESS", "")]


def test_a_destroy_calls_nothing(deploy):
    assert deploy.invoke(RequestType="Delete", PhysicalResourceId="first") == [("SUCCESS", "")]
