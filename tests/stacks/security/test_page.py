"""docs/security.md says what the templates grant and what cdk-nag excuses: no less, and no more."""

import json
import re
from collections import defaultdict

import pytest
from cdk_nag import AwsSolutionsChecks, NIST80053R5Checks

from raydock.local.rehearsal.assembly import text
from tests.entries import endpoint, hosts
from tests.runtime.batch.jobs import write_job
from tests.stacks.checkers import WILDCARDS, cfn_lint, violations
from tests.stacks.every_kind import synthesise_with_checkers
from tests.stacks.security.example import example, stack_names
from tests.stacks.synthesis import CHECKOUT, listed, synthesised

PAGE = (CHECKOUT / "docs/security.md").read_text()
# The page's name for a role, by its logical ID. A service's own is named by who assumes it.
KINDS = {
    "DefinitionAgentRole": "job agent",
    "QueueCompute": "job instance",
    "Role": "job",
    "Copier": "copier",
    "ServiceStagingWeightsWaiter": "waiter",
    "ServiceStagingWeightsRole": "stager",
    **dict.fromkeys(("ServiceImageBuildW", "ImageBuildW", "ServeMlCpuBuildW"), "waiter"),
    **dict.fromkeys(("ServiceImageBuildR", "ImageBuildR", "ServeMlCpuBuildR"), "builder"),
    "CustomS3AutoDelete": "emptier",
}
PRINCIPALS = {"sagemaker.amazonaws.com": "endpoint", "ec2.amazonaws.com": "host"}


def rows(marker):
    table = re.search(rf"<!-- {marker} -->\n((?:\|.*\n)+)", PAGE)[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def promised(*, only_always=False):
    return {
        (role, action, on.startswith("Anything"))
        for roles, when, actions, on in rows("roles")
        if not (only_always and when)
        for role in roles.split(", ")
        for action in re.findall(r"`(.+?)`", actions)
    }


def granted(stack):
    """Each (kind of role, action or managed policy, whether it is on every resource)."""
    policies = defaultdict(list)
    for _, policy in stack.resources("IAM::Policy"):
        for role in policy["Properties"]["Roles"]:
            policies[role["Ref"]].append(policy["Properties"])
    for id, resource in stack.resources("IAM::Role"):
        role = resource["Properties"]
        [trust] = role["AssumeRolePolicyDocument"]["Statement"]
        kind = next((kind for start, kind in KINDS.items() if id.startswith(start)), None)
        kind = kind or PRINCIPALS[trust["Principal"]["Service"]]
        for arn in role.get("ManagedPolicyArns", ()):
            yield kind, text(arn).rpartition("/")[2], False
        for policy in (*role.get("Policies", ()), *policies[id]):
            for each in policy["PolicyDocument"]["Statement"]:
                yield from ((kind, a, each["Resource"] == "*") for a in listed(each["Action"]))


def granted_in(*assemblies):
    return {g for each in assemblies for name in stack_names(each) for g in granted(each[name])}


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """The roles that neither shared assembly has."""
    root = tmp_path_factory.mktemp("others")
    job = {"package": str(write_job(root / "llm")), "instance_type": "g6.xlarge"}
    return synthesised(
        root,
        retain_data=False,
        services={"api": endpoint(), "web": hosts()},
        jobs={"plain": job, "cluster": job | {"nodes": 2}},
    )


def test_the_table_of_roles_is_what_the_templates_grant(assembly, secure, others, built):
    assert granted_in(assembly, secure, others, built) == promised()


def test_a_plain_service_or_job_gets_only_the_rows_with_no_condition(others):
    plain = {grant for name in ("api", "web", "plain") for grant in granted(others[name])}
    kinds = {kind for kind, _, _ in plain}
    assert plain == {grant for grant in promised(only_always=True) if grant[0] in kinds}


@pytest.mark.security
def test_both_packs_and_the_cdks_validator_find_only_the_wildcards_that_are_explained(tmp_path):
    checked = synthesise_with_checkers(example(tmp_path), (AwsSolutionsChecks, NIST80053R5Checks))
    excepted = re.compile(rf"AwsSolutions-IAM5\[({'|'.join(WILDCARDS)})\]")
    found = violations(checked.outdir)
    assert any(excepted.fullmatch(rule) for rule, _ in found), "cdk-nag did not run"
    assert [(rule, detail) for rule, detail in found if not excepted.fullmatch(rule)] == []


def test_the_table_of_exceptions_has_each_rule_that_the_example_acknowledges(secure):
    metadata = "".join(path.read_text() for path in secure.outdir.glob("*.metadata.json"))
    metadata += json.dumps(secure.manifest)
    acknowledged = set(re.findall(r"(?:AwsSolutions|NIST\.800\.53\.R5)-(\w+)", metadata))
    explained = {rule for rules, _ in rows("exceptions") for rule in re.findall(r"`(\w+)`", rules)}
    assert explained == acknowledged | {"IAM5"}


def test_the_example_draws_no_warning(secure):
    for name in stack_names(secure):
        assert secure[name].messages("warning") + secure[name].messages("error") == ()


@pytest.mark.security
def test_cfn_lint_passes_the_example(secure):
    assert cfn_lint(secure.outdir) == []
