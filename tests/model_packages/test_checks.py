import pytest

from raydock.checks import check_package
from tests.model_packages.inputs import CONFIGURED, PACKAGES


@pytest.mark.parametrize("name", [*CONFIGURED, "direct_app"])
def test_check_finds_no_error_or_warning_in_an_example(name):
    findings = check_package(PACKAGES / name, app="deployment:app")
    assert [finding for finding in findings if finding.severity != "note"] == []
