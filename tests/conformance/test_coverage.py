"""Fails when a release of Ray has an option that no scenario tries."""

from pathlib import Path

from ray.serve.schema import DeploymentSchema, HTTPOptionsSchema

# Only an update or a second node would show these, and a container has neither.
OUT_OF_REACH = {
    "max_surge_percent",
    "placement_group_bundle_label_selector",
    "placement_group_strategy",
    "rolling_update_percentage",
}
REFUSED = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_keyfile_password"}
IN_EVERY_SCENARIO = {"name", "host", "port"}


def test_every_deployment_and_http_option_has_a_scenario():
    files = set(Path(__file__).parent.glob("test_*.py")) - {Path(__file__)}
    scenarios = "".join(file.read_text() for file in files)
    options = {*DeploymentSchema.model_fields, *HTTPOptionsSchema.model_fields}
    untried = {option for option in options if option not in scenarios}
    assert untried - IN_EVERY_SCENARIO == OUT_OF_REACH | REFUSED
