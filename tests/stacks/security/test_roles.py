import json
from fnmatch import fnmatchcase

import pytest

from raydock import outputs
from raydock.aws.policies.role import BUCKET, principal_of, role_needs
from raydock_runtime.findings import RaydockError
from tests.entries import endpoint, environment_in, hosts
from tests.runtime.batch.jobs import write_job
from tests.stacks.security.example import stack_names
from tests.stacks.synthesis import assembled, listed, permissions

ROLE = "arn:aws:iam::111122223333:role/team/models"
BOUNDARY = "arn:aws:iam::111122223333:policy/boundary"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    root = tmp_path_factory.mktemp("roles")
    job = {"package": str(write_job(root / "llm")), "instance_type": "g6.xlarge", "nodes": 2}
    return environment_in(
        root,
        retain_data=False,
        permissions_boundary=BOUNDARY,
        services={"api": endpoint(mode="async", role=ROLE), "web": hosts(instances=2, role=ROLE)},
        jobs={"llm": job | {"role": ROLE, "instance_role": f"{ROLE}-agent"}},
    )


@pytest.fixture(scope="module")
def given(environment):
    return assembled(environment)


@pytest.fixture(scope="module")
def own(environment):
    return assembled(environment, "own.out", {outputs.OWN_ROLES_CONTEXT: True})


def printed(assembly, name, **options):
    principal = principal_of(assembly.environment, name, **options)
    return role_needs(assembly.environment, name, assembly[name].template, principal)


def resources(needs, action):
    statements = (each for each in needs.policy["Statement"] if action in listed(each["Action"]))
    return {arn for each in statements for arn in listed(each["Resource"])}


@pytest.mark.parametrize("name", ["api", "web", "llm"])
def test_a_given_role_is_neither_made_nor_changed_and_the_deploy_says_so(given, name):
    types = {each["Type"] for each in given[name].template["Resources"].values()}
    assert {each for each in types if "IAM" in each} <= {"AWS::IAM::InstanceProfile"}
    assert any(f"`raydock policy role test {name}`" in m for m in given[name].messages("info"))


def test_each_kind_of_workload_runs_under_the_given_role(given):
    assert given["api"].properties("SageMaker::Model")["ExecutionRoleArn"] == ROLE
    assert given["web"].properties("IAM::InstanceProfile")["Roles"] == ["models"]
    assert given["llm"].properties("IAM::InstanceProfile")["Roles"] == ["models-agent"]
    [nodes] = given["llm"].properties("Batch::JobDefinition")["NodeProperties"][
        "NodeRangeProperties"
    ]
    assert nodes["Container"]["JobRoleArn"] == nodes["Container"]["ExecutionRoleArn"] == ROLE


def test_the_boundary_is_on_every_role_even_those_of_custom_resources(secure, own):
    roles = {
        f"{name}/{id}": role["Properties"].get("PermissionsBoundary")
        for assembly in (secure, own)
        for name in stack_names(assembly)
        for id, role in assembly[name].resources("IAM::Role")
    }
    assert set(roles.values()) == {BOUNDARY}
    for kind in ("AutoDeleteObjects", "Copier", "Waiter", "InstanceProfileRole"):
        assert any(kind in id for id in roles)


@pytest.mark.parametrize("name", ["api", "web", "llm"])
def test_the_printed_policy_has_every_action_of_our_own_role_and_nothing_unresolved(own, name):
    needs = printed(own, name)
    actions = {action for each in needs.policy["Statement"] for action in listed(each["Action"])}
    assert actions == permissions(own[name]).keys()
    for sign in ("Fn::", '"Ref"', "${", "<ACCOUNT>"):
        assert sign not in json.dumps(needs.policy)


def test_the_printed_policy_outlasts_a_version_of_the_package_and_a_new_stack(own):
    assets = "arn:aws:s3:::cdk-hnb659fds-assets-111122223333-us-west-2"
    assert f"{assets}/*.gz" in resources(printed(own, "api"), "s3:GetObject")
    assert f"arn:aws:s3:::{BUCKET}/async/api/output/*" in resources(
        printed(own, "api"), "s3:PutObject"
    )
    stack = "arn:aws:cloudformation:us-west-2:111122223333:stack/raydock-test-web/0a1b"
    statements = printed(own, "web").policy["Statement"]
    [health] = (each for each in statements if each["Action"] == "autoscaling:SetInstanceHealth")
    assert any(fnmatchcase(stack, each) for each in health["Condition"]["StringLike"].values())
    [token] = resources(printed(own, "llm"), "secretsmanager:GetSecretValue")
    assert token.startswith("arn:aws:secretsmanager:us-west-2:111122223333:secret:ClusterToken")


def test_the_printed_policy_has_the_vpcs_rights_and_not_those_of_staging(secure):
    assert resources(printed(secure, "isolated"), "ec2:DeleteNetworkInterface") == {"*"}
    assert resources(printed(secure, "public"), "s3:PutObject") == set()


def test_a_jobs_instances_need_the_ecs_agents_policy(own):
    [managed] = printed(own, "llm", instances=True).managed_policies
    assert managed == "arn:aws:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"


def test_a_mistyped_name_gets_the_nearest(environment):
    with pytest.raises(RaydockError, match="Did you mean api"):
        principal_of(environment, "apii")
