"""The real boto3 client and commands, on a stand-in for an endpoint that has scaled to zero."""

import json
import re
from pathlib import Path

import boto3
import httpx
import pytest
from botocore.stub import Stubber

from raydock import outputs
from raydock.aws import status
from raydock.client import waking
from tests.raydock.account import deploy
from tests.raydock.client.sagemaker_api import sagemaker_api
from tests.raydock.terminal import raydock

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]
NAME = "shop-dev-hello"


@pytest.fixture(scope="module")
def server(aws):
    deploy("hello", **{outputs.ENDPOINT_NAME: NAME, outputs.INFERENCE_COMPONENT: NAME})
    echo = httpx.MockTransport(
        lambda request: httpx.Response(200, json=json.loads(request.content))
    )
    with sagemaker_api("http://127.0.0.1", None, echo) as server:
        server.component = NAME
        yield server


@pytest.fixture
def asleep(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", server.url)
    monkeypatch.setattr(waking, "PAUSE_SECONDS", 0)
    server.calls.clear()
    server.refusals, server.asleep_for = [], 3
    return server


@pytest.mark.parametrize("flags", [(), ("--stream",)])
def test_invoke_names_the_component_and_waits_with_progress(asleep, monkeypatch, flags):
    monkeypatch.setattr(waking, "PROGRESS_SECONDS", 0)
    result = raydock("invoke", "hello", '{"a": 1}', *flags)
    assert json.loads(result.out) == {"a": 1}
    assert result.err.count("Waking it takes some minutes") == 1
    assert result.err.count("Still waking") == 2
    assert len(asleep.calls) == 4


def test_load_measures_only_once_the_endpoint_is_awake(asleep):
    report = json.loads(raydock("load", "hello", "{}", "-n", "5", "--json").out)
    assert (report["succeeded"], report["errors"]) == (5, {})
    assert len(asleep.calls) == 3 + 1 + 5


def test_another_refusal_is_not_waited_out(asleep):
    asleep.refusals = ["ValidationError"]
    assert "ValidationError" in raydock("invoke", "hello", "{}").err
    assert len(asleep.calls) == 1


@pytest.mark.parametrize("command", ["invoke", "load"])
def test_the_wait_has_an_end(asleep, monkeypatch, command):
    monkeypatch.setattr(waking, "LONGEST_SECONDS", 0)
    assert "has not woken" in raydock(command, "hello", "{}").err


def test_timeout_covers_the_wait(asleep, monkeypatch):
    monkeypatch.setattr(waking, "PAUSE_SECONDS", 600)
    assert "no whole answer" in raydock("invoke", "hello", "{}", "--timeout", "0.2").err


def test_an_endpoint_that_its_schedule_has_off_is_not_waited_for(asleep):
    scaling = boto3.client("application-autoscaling")
    target = {
        "ServiceNamespace": "sagemaker",
        "ResourceId": outputs.COMPONENT_TARGET.format(NAME),
        "ScalableDimension": outputs.COPY_COUNT,
    }
    with Stubber(scaling) as stub, pytest.MonkeyPatch.context() as patch:
        off = target | {"MinCapacity": 0, "MaxCapacity": 0, "RoleARN": "r", "CreationTime": 0}
        asked = {"ServiceNamespace": "sagemaker", "ResourceIds": [target["ResourceId"]]}
        stub.add_response("describe_scalable_targets", {"ScalableTargets": [off]}, asked)
        real = boto3.Session.client
        patch.setattr(
            boto3.Session,
            "client",
            lambda self, name, **keys: scaling if "scaling" in name else real(self, name, **keys),
        )
        assert "turned the endpoint off" in raydock("invoke", "hello", "{}").err


def test_the_docs_recipe_waits_too(asleep, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/saving.md").read_text()
    recipe = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1].replace("sleep(15)", "sleep(0)"), recipe)
    assert json.loads(recipe["invoke"](NAME, b"[1]")) == [1]


class Stubbed:
    """An account whose SageMaker gives one reply: moto has neither components nor pools."""

    def __init__(self, operation, reply):
        self._client = boto3.client("sagemaker")
        stub = Stubber(self._client)
        stub.add_response(operation, reply | {"CreationTime": 0, "LastModifiedTime": 0})
        stub.activate()

    def client(self, name):
        return self._client


@pytest.mark.parametrize(
    ("running", "wanted", "said"), [(0, 0, "scaled to zero"), (0, 1, "waking"), (1, 2, "1 of 2")]
)
def test_status_says_whether_a_component_sleeps(running, wanted, said):
    arn = f"arn:aws:sagemaker:us-west-2:111122223333:inference-component/{NAME}"
    reply = {
        **{"InferenceComponentName": NAME, "InferenceComponentArn": arn},
        **{"EndpointName": NAME, "EndpointArn": arn, "InferenceComponentStatus": "InService"},
        "RuntimeConfig": {"CurrentCopyCount": running, "DesiredCopyCount": wanted},
    }
    [state] = status._component(Stubbed("describe_inference_component", reply), NAME)
    assert state.state.startswith(f"InService, {said}")


def test_status_says_which_of_its_types_an_endpoint_got():
    pools = [
        {"InstanceType": "ml.g5.xlarge", "CurrentInstanceCount": 0},
        {"InstanceType": "ml.g6.xlarge", "CurrentInstanceCount": 2},
    ]
    reply = {
        "EndpointName": NAME,
        "EndpointArn": f"arn:aws:sagemaker:us-west-2:111122223333:endpoint/{NAME}",
        "EndpointStatus": "InService",
        "ProductionVariants": [
            {"VariantName": "a", "CurrentInstanceCount": 2, "InstancePools": pools}
        ],
    }
    [state] = status._endpoint(Stubbed("describe_endpoint", reply), NAME)
    assert (state.state, state.billing) == ("InService, 2 x ml.g6.xlarge", True)
