import os
import re

import httpx
import pytest

from tests.runtime.harness import (
    CONFIG,
    GATED,
    PATIENCE_S,
    eventually,
    failed_start,
    health,
    needs_namespaces,
    serving,
    started,
    write_package,
)

pytestmark = pytest.mark.slow

# The count comes from a file, so that only importing the code can tell it.
WANTS_GPUS = """
    import os
    from pathlib import Path
    import ray
    from ray import serve

    gpus = int(Path(__file__).with_name("gpus").read_text())
    options = {"num_gpus": gpus, "runtime_env": {"env_vars": {"KEPT": "yes"}}}

    @serve.deployment(ray_actor_options=options)
    class Hungry:
        def __init__(self, *children):
            pass

        def __call__(self):
            return {"gpus": len(ray.get_gpu_ids()), "kept": os.environ["KEPT"]}

    app = Hungry.bind()
"""
ALSO_IN_A_GROUP = """
    @serve.deployment(placement_group_bundles=[{"CPU": 1}, {"GPU": gpus}])
    class Grouped:
        pass

    ray.init()
    app = Hungry.bind(Grouped.bind())
"""


def test_health_is_503_until_the_constructor_ends_and_then_the_first_request_succeeds(package):
    with started(write_package(package, GATED), "serve") as runtime:
        eventually((package / "loading").exists)
        assert health(runtime) == 503
        (package / "go").touch()
        runtime.wait_until_healthy(PATIENCE_S)
        assert httpx.post(f"{runtime.url}/invocations").status_code == 200
    assert re.findall(r"raydock: (.*) took \d+\.\d s", runtime.log_text()) == [
        "reading the package",
        "starting Ray",
        "starting Serve",
        "importing the applications",
        "loading the applications",
    ]


def test_a_constructor_that_raises_ends_the_container_with_its_traceback(package):
    log = failed_start(write_package(package, GATED, broken=""))
    cause = log.rpartition("raydock: error: Gated cannot start")[2]
    assert "ValueError: the weights are gone" in cause
    assert re.search(r'deployment.py", line \d+, in __init__', cause)


def test_a_missing_module_ends_the_container_with_its_traceback(package):
    code = "import not_installed_anywhere\n\napp = not_installed_anywhere.app\n"
    log = failed_start(write_package(package, code, config=None), "deployment:app")
    assert "No module named 'not_installed_anywhere'" in log.rpartition("default failed")[2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("{name: Gate}", r"config.yaml:4: warning: .*Gate\b(.|\n)*Gated"),
        (
            "{name: Gated, ray_actor_options: {num_gpus: 1}}",
            r"Gated needs 1 GPU .*this machine has 0.*\n.*RAYDOCK_CPU_ONLY=1",
        ),
        (
            "{name: Gated, num_replicas: 5}",
            r"Gated needs 5 CPUs .*this machine has 4.*\n.*num_cpus",
        ),
    ],
)
def test_a_mistake_that_reading_finds_is_a_warning_until_ray_confirms_it(
    package, options, expected
):
    config = f"applications:\n- import_path: deployment:app\n  deployments:\n  - {options}\n"
    log = failed_start(
        write_package(package, GATED, config), RAYDOCK_NUM_CPUS="4", CUDA_VISIBLE_DEVICES=""
    )
    assert re.search(expected, log), log
    assert "failed while importing the applications" in log


def test_a_config_with_no_applications_key_is_refused_in_words(package):
    log = failed_start(write_package(package, GATED, "application:\n- import_path: a:b\n"))
    assert "there is no application" in log
    assert "Traceback" not in log


def test_a_demand_that_only_the_code_knows_fails_right_after_import(package):
    log = failed_start(write_package(package, WANTS_GPUS, gpus="1"), CUDA_VISIBLE_DEVICES="")
    assert re.search(r"Hungry needs 1 GPU .*this machine has 0.*\n.*RAYDOCK_CPU_ONLY=1", log)
    assert "failed while importing the applications" in log


def test_cpu_only_drops_a_request_that_only_the_code_knows(package):
    write_package(package, WANTS_GPUS + ALSO_IN_A_GROUP, config=None, gpus="1")
    variables = {"SM_RAYSERVE_APP": "deployment:app", "RAYDOCK_CPU_ONLY": "1"}
    with serving(package, "serve", RAYDOCK_NUM_CPUS="2", **variables) as runtime:
        assert httpx.post(f"{runtime.url}/invocations").json() == {"gpus": 0, "kept": "yes"}
    assert "every GPU request is dropped" in runtime.log_text()


def test_replicas_that_fit_only_under_target_capacity_are_served(package):
    write_package(package, GATED, "target_capacity: 25\n" + CONFIG, go="")
    with serving(package, REPLICAS="4", RAYDOCK_NUM_CPUS="1") as runtime:
        assert len({httpx.get(runtime.url).json() for _ in range(4)}) == 1


def test_ray_gets_the_gpus_that_nvidia_smi_lists(package, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A'\necho 'GPU 1: B'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    write_package(package, WANTS_GPUS, gpus="2")
    with serving(package, PATH=f"{tmp_path}:{os.environ['PATH']}") as runtime:
        assert httpx.get(runtime.url).json()["gpus"] == 2


def test_the_deadline_names_the_stuck_phase_and_its_setting(package):
    log = failed_start(write_package(package, GATED), RAYDOCK_STARTUP_TIMEOUT="0.01")
    assert "not healthy after 0.01 s: still reading the package" in log
    assert "raise RAYDOCK_STARTUP_TIMEOUT" in log


def test_a_variable_with_a_bad_value_is_named(package):
    assert "RAYDOCK_MAX_QUEUE is 'many'" in failed_start(package, RAYDOCK_MAX_QUEUE="many")


@needs_namespaces()
def test_it_serves_a_read_only_package_with_64_mb_of_shared_memory(package):
    write_package(package, GATED.replace('Path("loading").touch()', "pass"), go="")
    script = (
        'mount -t tmpfs -o size=64m tmpfs /dev/shm && mount --bind -o ro "$SM_MODEL_DIR" '
        '"$SM_MODEL_DIR" && cd "$SM_MODEL_DIR" && ! touch x && exec "$@"'
    )
    with serving(package, through=["unshare", "--mount", "sh", "-c", script, "sh"]) as runtime:
        assert httpx.get(runtime.url).status_code == 200
