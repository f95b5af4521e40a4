import json
import re

import pytest

from raydock import outputs
from raydock.build.container import service_container
from raydock.local.rehearsal.assembly import text
from tests.entries import KEY
from tests.stacks.checkers import WILDCARDS, cfn_lint, violations
from tests.stacks.every_kind import synthesise_with_checkers
from tests.stacks.synthesis import permissions, synthesised
from tests.stacks.workload.built_in_account import BOUNDARY, MIRROR, built_in_account

# What starts to use the image, in each stack.
USERS = {
    "api": "AWS::SageMaker::Model",
    "web": "AWS::AutoScaling::AutoScalingGroup",
    "nightly": "AWS::Batch::JobDefinition",
    "images": "Custom::CDKECRDeployment",
}
REPOSITORY = "cdk-hnb659fds-container-assets-${AWS::AccountId}-us-west-2"
each_stack = pytest.mark.parametrize("name", USERS)


def of_type(stack, kind):
    return {id: each for id, each in stack.template["Resources"].items() if each["Type"] == kind}


def waits_for(stack, id):
    direct = stack.template["Resources"][id].get("DependsOn", [])
    return {*direct, *(further for each in direct for further in waits_for(stack, each))}


@each_stack
def test_the_cli_builds_nothing_and_every_user_waits_for_the_build(built, name):
    stack = built[name]
    assert stack.assets["dockerImages"] == {}
    [(build, run)] = of_type(stack, outputs.BUILD_RESOURCE).items()
    assert {build in waits_for(stack, user) for user in of_type(stack, USERS[name])} == {True}

    [marker] = map(text, run["Properties"]["Markers"])
    repository, _, tag = marker.removeprefix("ecr://").partition("/")
    assert repository == REPOSITORY
    others = {id: each for id, each in stack.template["Resources"].items() if id != build}
    assert f":{tag}" in json.dumps(others)
    assert stack.image(f"a:{tag}").context.joinpath("Dockerfile").is_file()


def test_a_service_pulls_what_the_build_pushes_and_a_rehearsal_builds_the_same(built, tmp_path):
    stack = built["api"]
    [run] = of_type(stack, outputs.BUILD_RESOURCE).values()
    pulled = text(stack.properties("SageMaker::Model")["PrimaryContainer"]["Image"])
    assert pulled.rpartition(":")[0] == text(run["Properties"]["Variables"]["RAYDOCK_REPOSITORY"])
    for name in ("api", "web"):
        described, _ = service_container(built.environment, name, tmp_path)
        rehearsed = built.container(name).image
        assert rehearsed.target == described.image.target
        assert rehearsed.build_args["DEVICE"] == described.image.build_args["DEVICE"]


@each_stack
def test_the_build_has_the_key_the_boundary_and_a_log_that_outlives_a_rollback(built, name):
    stack = built[name]
    project = stack.properties("CodeBuild::Project")
    assert project["EncryptionKey"] == KEY
    assert project["Environment"]["PrivilegedMode"] is True
    group = project["LogsConfig"]["CloudWatchLogs"]["GroupName"]
    groups = [each["Properties"] for _, each in built["foundation"].resources("Logs::LogGroup")]
    assert [each["KmsKeyId"] for each in groups if each["LogGroupName"] == group] == [KEY]
    roles = [each["Properties"] for _, each in stack.resources("IAM::Role")]
    assert {role["PermissionsBoundary"] for role in roles} == {BOUNDARY}


def test_the_build_reads_docker_hubs_secret_and_pulls_a_private_base(built):
    stack = built["api"]
    [variable] = stack.properties("CodeBuild::Project")["Environment"]["EnvironmentVariables"]
    assert (variable["Type"], variable["Value"]) == ("SECRETS_MANAGER", "build/docker-hub")
    allowed = permissions(stack)
    assert any(
        arn.endswith(":444455556666:repository/bases") for arn in allowed["ecr:BatchGetImage"]
    )
    assert [arn.rpartition("/")[2] for arn in allowed["ecr:PutImage"]] == [REPOSITORY]
    assert built.container("api").image.build_args["CPU_BASE"] == MIRROR


def test_the_images_stack_runs_one_build_at_a_time(tmp_path):
    variants = ["serve-ml-cpu", "serve-ml-cuda"]
    stack = synthesised(tmp_path, build="codebuild", images=variants)["images"]
    first, second = of_type(stack, outputs.BUILD_RESOURCE)
    assert first in waits_for(stack, second)


@pytest.mark.project
def test_the_checkers_pass_the_templates(tmp_path):
    assembly = built_in_account(tmp_path, synthesise_with_checkers)
    excepted = re.compile(rf"AwsSolutions-IAM5\[({'|'.join(WILDCARDS)})\]")
    assert [
        found for found in violations(assembly.outdir) if not excepted.fullmatch(found[0])
    ] == []
    assert cfn_lint(assembly.outdir) == []
