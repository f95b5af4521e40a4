"""The package with no config.yaml, through the real runtime."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_digits

from raydock.local.launch import local_launch, running
from raydock_runtime import contract
from tests.model_packages.client import Client
from tests.model_packages.inputs import PACKAGES, held_out, sample_request

pytestmark = pytest.mark.slow

SEVEN = json.loads(sample_request("direct_app"))


@pytest.fixture(scope="module")
def digits():
    variables = {contract.APP: "deployment:app", contract.CPU_ONLY: "1", "RAYSERVE_NUM_GPUS": "1"}
    with running(local_launch(PACKAGES / "direct_app", ["serve"], variables)) as runtime:
        runtime.wait_until_healthy(200)
        yield Client(runtime.url)


def test_it_reads_its_sample(digits):
    assert digits.answer(SEVEN) == {"digit": 7, "confidence": pytest.approx(1, abs=0.05)}


def test_it_reads_nine_in_ten_held_out_digits(digits):
    drawings, answers = held_out(load_digits())
    replies = digits.send([{"pixels": pixels} for pixels in drawings])
    assert np.mean(np.array([reply.body["digit"] for reply in replies]) == answers) >= 0.9


def test_one_malformed_request_among_eight_fails_alone(digits):
    replies = digits.send([*[SEVEN] * 4, {"pixels": [0] * 63}, *[SEVEN] * 3])
    assert [reply.body.get("digit") for reply in replies] == [7] * 4 + [None] + [7] * 3
    assert replies[4].status == 400


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"image": [0] * 64}, "pixels: Field required"),
        ({"pixels": [255] * 64}, "pixels.0: Input should be less than or equal to 16"),
        ({"pixels": [float("nan")] * 64}, "pixels.0"),
    ],
)
def test_bad_input_gets_a_400_that_names_the_problem(digits, body, named):
    assert named in digits.refusal(body)
