import pytest

from raydock.local.rehearsal.assembly import text
from tests.entries import endpoint, hosts
from tests.stacks.every_kind import ACCOUNT, REPOSITORY, SECRET_ARN
from tests.stacks.synthesis import permissions, synthesised

COMMON = {
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:GetAuthorizationToken",
    "ecr:GetDownloadUrlForLayer",
    "cloudwatch:PutMetricData",
    "logs:CreateLogStream",
    "logs:PutLogEvents",
    "s3:GetObject",
    "s3:ListBucket",
}
ARN = "arn:${AWS::Partition}"


def test_a_plain_endpoint_can_do_only_what_sagemaker_needs(assembly):
    own = {"cloudwatch:DescribeAlarms", "logs:CreateLogGroup", "logs:DescribeLogStreams"}
    assert set(permissions(assembly["cpu"])) == COMMON | own


def test_a_plain_host_adds_only_its_signal_and_session_manager(assembly):
    extra = set(permissions(assembly["open"])) - COMMON
    assert {action for action in extra if not action.startswith("ssmmessages:")} == {
        "cloudformation:SignalResource",
        "ssm:UpdateInstanceInformation",
    }


@pytest.mark.parametrize("name", ["cpu", "fleet"])
def test_a_role_reads_its_own_archive_and_not_the_bootstrap_bucket(assembly, name):
    stack = assembly[name]
    digest = assembly.container(name).package.name.split(".")[1]
    assert all(digest in arn for arn in permissions(stack)["s3:GetObject"])
    assert "ManagedPolicyArns" not in stack.properties("IAM::Role")


def test_a_role_reads_its_archive_where_the_file_names_no_account(tmp_path):
    assembly = synthesised(tmp_path, services={"endpoint": endpoint(), "host": hosts()})
    bucket = f"{ARN}:s3:::cdk-hnb659fds-assets-${{AWS::AccountId}}-us-west-2"
    for name in ("endpoint", "host"):
        # An asset's key keeps only the last of its file's suffixes.
        archive = assembly.container(name).package.name.split(".")[1] + ".gz"
        allowed = permissions(assembly[name])
        assert allowed["s3:GetObject"] == {f"{bucket}/{archive}", f"{bucket}/{archive}/*"}
        assert allowed["s3:ListBucket"] == {bucket}


@pytest.mark.parametrize("name", ["extras", "host"])
def test_a_role_grants_exactly_the_secrets_repository_and_prefixes_named(assembly, name):
    allowed = permissions(assembly[name])
    assert allowed["secretsmanager:GetSecretValue"] == {
        f"{ARN}:secretsmanager:us-west-2:{ACCOUNT}:secret:prod/huggingface-??????",
        SECRET_ARN,
        f"{SECRET_ARN}-??????",
    }
    assert allowed["codeartifact:ReadFromRepository"] == {REPOSITORY}
    assert allowed["codeartifact:GetAuthorizationToken"] == {
        f"arn:aws:codeartifact:us-west-2:{ACCOUNT}:domain/team"
    }
    assert "sts:GetServiceBearerToken" in allowed
    assert {arn for arn in allowed["s3:GetObject"] if "cdk-" not in arn} == {
        f"{ARN}:s3:::weights/llama/*",
        f"{ARN}:s3:::lookups/*",
    }
    assert "s3:PutObject" not in allowed


def test_a_prefix_cannot_be_used_to_list_the_rest_of_its_bucket(assembly):
    statements = assembly["host"].properties("IAM::Policy")["PolicyDocument"]["Statement"]
    [listing] = (each for each in statements if text(each["Resource"]) == f"{ARN}:s3:::weights")
    assert listing["Condition"] == {"StringLike": {"s3:prefix": ["llama/*"]}}


@pytest.mark.parametrize("name", ["cpu", "host"])
def test_a_role_writes_to_its_own_log_group_alone(assembly, name):
    [arn] = permissions(assembly[name])["logs:PutLogEvents"]
    assert arn.endswith(f":log-group:{assembly.environment.log_group_name(name)}:*")
