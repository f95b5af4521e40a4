import re

import pytest
import yaml
from pydantic import ValidationError

from raydock.environment import Environment
from tests.entries import endpoint, hosts
from tests.raydock.environment import reference


def environment(**keys):
    return Environment(**{"name": "dev", "region": "us-west-2"} | keys)


def test_a_number_or_boolean_under_env_becomes_text():
    service = environment(services={"a": endpoint(env={"A": 1, "B": 0.5, "C": True})}).services["a"]
    assert service.env == {"A": "1", "B": "0.5", "C": "true"}


@pytest.mark.parametrize(
    ("given", "bounds"), [(3, (3, 3)), ({"max": 4}, (1, 4)), ({"min": 2, "max": 4}, (2, 4))]
)
def test_instances_is_a_number_or_a_range(given, bounds):
    instances = environment(services={"a": hosts(instances=given)}).services["a"].instances
    assert (instances.min, instances.max) == bounds


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (endpoint(spot=True), "Extra inputs"),
        (hosts(instances={"min": 0, "max": 2}), "no request could wake"),
        (hosts(instances={"min": 3, "max": 2}), "min (3) is above max (2)"),
        (hosts(instances=True), "neither a count"),
        (hosts(mode="async"), "Extra inputs"),
        (endpoint(allow_from=["10.0.0.0/8"]), "Extra inputs"),
        (hosts(allow_from=["10.0.0.1/8"]), "not a valid IPv4 network"),
        (hosts(env={"MY-NAME": 1}), "not a variable's name"),
        (hosts(env={"A\n": 1}), "not a variable's name"),
        (hosts(app="deployment:app --privileged"), "not an import path"),
        (hosts(secrets={"A": "prod/*"}), "not the name or ARN of a secret"),
        (hosts(read=["s3://bucket/*"]), "without any of"),
        (hosts(package="s3://bucket/${aws:userid}"), "without any of"),
        (hosts(image="rayproject/ray:latest"), "not a private ECR URI"),
        (hosts(tags={"raydock:name": "x"}), "not a tag's key"),
    ],
)
def test_a_value_that_would_mean_something_else_to_aws_is_refused(service, expected):
    with pytest.raises(ValidationError, match=re.escape(expected)):
        environment(services={"a": service})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"services": {"network": hosts()}}, "a stack that Raydock makes"),
        ({"services": {"my_model": hosts()}}, "not a name that AWS accepts"),
        ({"services": {"a" * 52: hosts()}}, "has 64 characters"),
        (
            {"services": {"a": hosts()}, "jobs": {"a": {"package": "a", "instance_type": "a"}}},
            "the job a has the name of the service a",
        ),
    ],
)
def test_a_name_that_cannot_be_a_stacks_is_refused(keys, expected):
    with pytest.raises(ValidationError, match=expected):
        environment(**keys)


def test_the_reference_lists_every_key_as_the_models_have_it():
    page = reference.PAGE.read_text()
    assert page == reference.refreshed(page), "run `make references`"
    assert set(re.findall(r"<!-- keys: (\w+) -->", page)) == set(reference.TABLES)


def test_the_references_example_is_valid():
    [example] = re.findall(r"```yaml\n(.*?)```", reference.PAGE.read_text(), re.DOTALL)
    assert environment(**yaml.safe_load(example)).services
