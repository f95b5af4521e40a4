import itertools
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock_runtime.package.demand import Demand
from raydock_runtime.package.fit import GIB, Resources, check_fit

CPU = Resources("ml.m5.xlarge", cpus=4, gpus=0, memory_bytes=16 * GIB)
GPU = Resources("ml.g5.xlarge", cpus=4, gpus=1, memory_bytes=16 * GIB, accelerator_type="A10G")
FOUR_GPUS = Resources("ml.g5.12xlarge", cpus=48, gpus=4, accelerator_type="A10G")


def demand(name="Model", replicas=1, **actor):
    return Demand.from_options(name, {"num_replicas": replicas, "ray_actor_options": actor})


def test_a_shortage_names_the_deployment_the_need_the_supply_and_a_type_that_fits():
    options = {"num_replicas": 2, "ray_actor_options": {"num_gpus": 1}}
    wanted = Demand.from_options("Classifier", options, Path("config.yaml"), 9)
    [finding] = check_fit([wanted], GPU, alternatives=[CPU, GPU, FOUR_GPUS])
    assert str(finding) == (
        "config.yaml:9: error: Classifier needs 2 GPUs (2 replicas x 1); ml.g5.xlarge has 1"
        " [too-few-gpus]\n"
        "  Use num_gpus: 0.5 to share a GPU, or fewer replicas. It fits ml.g5.12xlarge."
    )


@pytest.mark.parametrize(
    ("options", "resources", "message"),
    [
        ({"ray_actor_options": {"num_gpus": 1}}, CPU, "needs 1 GPU"),
        ({"num_replicas": 5}, CPU, "needs 5 CPUs (5 replicas x 1); ml.m5.xlarge has 4"),
        ({"ray_actor_options": {"memory": 20 * GIB}}, CPU, "needs 20 GiB of memory"),
        ({"ray_actor_options": {"accelerator_type": "L4"}}, GPU, "L4; ml.g5.xlarge has A10G"),
        ({"ray_actor_options": {"accelerator_type": "L4"}}, CPU, "has no GPU"),
        ({"num_replicas": 2, "max_replicas_per_node": 1}, CPU, "needs 2 nodes"),
        ({"autoscaling_config": {"min_replicas": 5, "max_replicas": 5}}, CPU, "needs 5 CPUs"),
        ({"autoscaling_config": {"initial_replicas": 6, "max_replicas": 6}}, CPU, "needs 6 CPUs"),
        ({"placement_group_bundles": [{"CPU": 1, "GPU": 1}, {"GPU": 1}]}, GPU, "needs 2 GPUs"),
        (
            {
                "placement_group_bundles": [{"CPU": 1}, {"CPU": 1}],
                "placement_group_strategy": "STRICT_SPREAD",
            },
            CPU,
            "needs 2 nodes",
        ),
    ],
)
def test_a_replica_that_could_never_be_placed_is_an_error(options, resources, message):
    [finding] = check_fit([Demand.from_options("Model", options)], resources)
    assert (finding.severity, finding.tolerated) == ("error", False)
    assert message in finding.message
    assert finding.remedy


@pytest.mark.parametrize(
    "demands",
    [
        [demand(replicas=4)],
        [demand(replicas=40, num_cpus=0.1)],
        [demand(replicas=3, num_gpus=1 / 3)],
        [demand(replicas=100, num_cpus=0)],
        [demand("A", num_gpus=0.57), demand("B", num_gpus=0.43, accelerator_type="A10G")],
        [Demand.from_options("Model", {"num_replicas": "auto"})],
    ],
)
def test_an_exact_fit_has_no_finding(demands):
    assert check_fit(demands, GPU) == []


def test_deployments_that_fit_alone_but_not_together_are_all_named():
    [finding] = check_fit([demand("Small", 2), demand("Large", 3)], CPU)
    assert "5 CPUs (Large: 3 replicas x 1, Small: 2 replicas x 1)" in finding.message


def test_fractions_that_sum_to_less_than_the_gpus_may_still_not_fit():
    [finding] = check_fit([demand(replicas=3, num_gpus=0.6)], Resources("two", 8, 2))
    assert "needs 3 GPUs" in finding.message


def test_cpu_only_drops_gpus_and_accelerators_but_not_cpus():
    assert check_fit([demand(num_gpus=1, accelerator_type="L4")], CPU, cpu_only=True) == []
    assert check_fit([demand(replicas=5, num_gpus=1)], CPU, cpu_only=True)


def test_a_max_replicas_that_cannot_fit_is_a_warning():
    options = {"autoscaling_config": {"max_replicas": 2}, "ray_actor_options": {"num_gpus": 1}}
    [finding] = check_fit([Demand.from_options("Model", options)], GPU)
    assert finding.severity == "warning"
    assert "cannot reach max_replicas: 2" in finding.message


def test_deployments_that_scale_from_zero_may_take_turns_on_one_gpu():
    options = {"autoscaling_config": {"min_replicas": 0}, "ray_actor_options": {"num_gpus": 1}}
    sleepers = [Demand.from_options(name, options) for name in "AB"]
    assert check_fit(sleepers, GPU) == []
    assert {(f.severity, f.tolerated) for f in check_fit(sleepers, CPU)} == {("error", True)}


def test_what_the_machine_does_not_say_of_itself_is_not_held_against_a_demand():
    wanted = demand(num_gpus=1, accelerator_type="L4", memory=900 * GIB)
    assert check_fit([wanted], Resources("this machine", 4, 1)) == []


def test_a_custom_resource_is_a_warning():
    [finding] = check_fit([demand(resources={"licence": 1})], CPU)
    assert finding.severity == "warning"
    assert "licence" in finding.message


@given(st.lists(st.integers(1, 10), min_size=1, max_size=6), st.integers(1, 3))
def test_gpu_shares_that_some_placement_holds_never_get_an_error(tenths, gpus):
    placeable = any(
        all(sum(t for t, g in zip(tenths, where, strict=True) if g == gpu) <= 10 for gpu in where)
        for where in itertools.product(range(gpus), repeat=len(tenths))
    )
    demands = [demand(f"D{i}", num_gpus=t / 10, num_cpus=0) for i, t in enumerate(tenths)]
    refused = bool(check_fit(demands, Resources("machine", 1, gpus)))
    assert not (placeable and refused)
    assert refused or sum(tenths) <= 10 * gpus


def test_the_rule_and_the_yaml_reader_load_without_ray():
    code = (
        "import sys, raydock_runtime.package.fit, raydock_runtime.documents.validation;"
        "sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
