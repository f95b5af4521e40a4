import re

from tests.entries import endpoint, environment_in, hosts
from tests.stacks.checkers import WILDCARDS, cfn_lint, violations
from tests.stacks.every_kind import synthesise_with_checkers


def test_cfn_lint_passes_every_kind_of_service(assembly):
    assert cfn_lint(assembly.outdir) == []


def test_the_cdks_validator_and_cdk_nag_pass_every_kind_of_service(assembly):
    excepted = re.compile(rf"AwsSolutions-IAM5\[({'|'.join(WILDCARDS)})\]")
    found = violations(assembly.outdir)
    assert any(excepted.fullmatch(rule) for rule, _ in found), "cdk-nag did not run"
    assert [(rule, detail) for rule, detail in found if not excepted.fullmatch(rule)] == []


def test_no_kind_of_service_draws_a_warning(assembly):
    for name in ("foundation", "network", *assembly.environment.services):
        assert assembly[name].messages("warning") + assembly[name].messages("error") == ()


def test_neither_a_users_text_nor_a_broken_service_makes_the_validator_stop_the_app(tmp_path):
    """Its findings, unlike annotations, would block every stack's deploy and destroy."""
    like_a_template = {"env": {"A": "${AWS::Region}"}}
    services = {
        "endpoint": endpoint(**like_a_template),
        "hosts": hosts(**like_a_template),
        "broken": endpoint(package="gone"),
    }
    assembly = synthesise_with_checkers(environment_in(tmp_path, services=services))
    assert [found for found in violations(assembly.outdir) if "AwsSolutions" not in found[0]] == []
