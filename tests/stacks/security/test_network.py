from raydock.local.rehearsal.assembly import text
from tests.entries import endpoint
from tests.stacks.synthesis import listed, synthesised

SUBNETS = ["subnet-0aaa1111", "subnet-0bbb2222"]


def kept(stack):
    resources = stack.template["Resources"].values()
    return {r["Type"]: r["Properties"] for r in resources if r.get("DeletionPolicy") == "Retain"}


def test_an_isolated_endpoint_is_in_the_subnets_behind_a_group_that_admits_nothing(secure):
    stack = secure["isolated"]
    model = stack.properties("SageMaker::Model")
    [(group_id, group)] = stack.resources("EC2::SecurityGroup")
    assert model["EnableNetworkIsolation"] is True
    assert model["VpcConfig"]["Subnets"] == SUBNETS
    assert text(*model["VpcConfig"]["SecurityGroupIds"]) == f"${{{group_id}}}"
    assert "SecurityGroupIngress" not in group["Properties"]
    assert secure.container("isolated").variables["HF_HUB_OFFLINE"] == "1"
    assert "EnableNetworkIsolation" not in secure["queued"].properties("SageMaker::Model")


def test_a_destroy_leaves_what_sagemaker_needs_to_remove_its_interfaces_and_no_more(secure):
    left = kept(secure["isolated"])
    assert left.keys() == {"AWS::IAM::Role", "AWS::EC2::SecurityGroup"}
    [policy] = left["AWS::IAM::Role"]["Policies"]
    actions = {a for each in policy["PolicyDocument"]["Statement"] for a in listed(each["Action"])}
    assert "ec2:DeleteNetworkInterface" in actions
    assert all(action.startswith(("ec2:DeleteNetworkInt", "ec2:Describe")) for action in actions)
    assert not {"RoleName", "GroupName"} & {key for each in left.values() for key in each}


def test_the_users_own_role_and_group_leave_nothing_and_an_outsider_has_another_role(tmp_path):
    vpc = {"id": "vpc-0abc1234", "subnets": SUBNETS, "endpoint_security_groups": ["sg-0abc1234"]}
    services = {
        "own": endpoint(in_vpc=True, role="arn:aws:iam::111122223333:role/models"),
        "inside": endpoint(in_vpc=True),
        "outside": endpoint(),
    }
    assembly = synthesised(tmp_path, vpc=vpc, services=services)
    assert kept(assembly["own"]) == kept(assembly["outside"]) == {}
    config = assembly["own"].properties("SageMaker::Model")["VpcConfig"]
    assert config["SecurityGroupIds"] == ["sg-0abc1234"]
    assert "VpcConfig" not in assembly["outside"].properties("SageMaker::Model")
    # So the role that can remove the interfaces is kept when in_vpc is turned off.
    inside, outside = (
        dict(assembly[name].resources("IAM::Role")) for name in ("inside", "outside")
    )
    assert not inside.keys() & outside.keys()
