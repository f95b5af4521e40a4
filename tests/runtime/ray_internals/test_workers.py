"""What a real replica gets of the fork server and the patches, and what it gets without them."""

import re
from functools import partial

import httpx
import pytest

from raydock_runtime.host.machine import count_cores
from raydock_runtime.package import read_package
from tests.runtime.harness import family, serving, write_package

pytestmark = pytest.mark.slow

# Reading this code cannot tell what `app` is.
REPORTER = """
    import os
    import numpy, psutil, threadpoolctl
    from ray import serve

    class Reporter:
        def __call__(self):
            from ray.serve._private.replica import Replica

            blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
            return {
                "forked": psutil.Process().parent().name() != "raylet",
                "patched": "raydock" in Replica._direct_ingress_asgi.__module__,
                "threads": int(os.environ["OMP_NUM_THREADS"]),
                "blas": {library["num_threads"] for library in blas},
                "direct": "RAY_SERVE_ENABLE_DIRECT_INGRESS" in os.environ,
            }

    globals()["app"] = serve.deployment(Reporter).bind()
"""


def report(runtime, path=""):
    return httpx.get(runtime.url + path).json()


def test_a_package_that_reading_cannot_follow_is_still_forked_and_gets_the_cores(package):
    assert read_package(write_package(package, REPORTER)).findings
    cores = count_cores()
    with serving(package) as runtime:
        reply = report(runtime)
    assert (reply["forked"], reply["threads"], reply["blas"]) == (True, cores, [cores])
    assert f"each replica computes with OMP_NUM_THREADS={cores}" in runtime.log_text()


def test_unequal_cpus_keep_the_fork_and_a_runtime_env_keeps_the_patches(package):
    config = """
        applications:
          - name: wide
            import_path: deployment:app
            deployments: [{name: Reporter, ray_actor_options: {num_cpus: 2}}]
          - name: own
            route_prefix: /own
            import_path: deployment:app
            runtime_env: {env_vars: {COLOUR: teal}}
    """
    with serving(write_package(package, REPORTER, config), RAYDOCK_NUM_CPUS="3") as runtime:
        wide, own = report(runtime), report(runtime, "/own")
    assert (wide["forked"], wide["patched"], wide["threads"]) == (True, True, 2)
    assert (own["forked"], own["patched"], own["threads"]) == (False, True, 1)
    assert "cores are not shared out, since num_cpus differs" in runtime.log_text()
    assert re.findall(r"(\w+) is not forked: it has a runtime_env", runtime.log_text()) == ["own"]
    for noise in (":job_id:", ":task_name:", ":actor_name:", "Set ray log level"):
        assert noise not in runtime.log_text()


def test_stock_ray_has_no_fork_no_patch_and_its_own_processes_but_still_checks_keys(package):
    variables = {"RAYDOCK_STOCK_RAY": "1", "RAYDOCK_API_KEYS": "key", "RAYDOCK_API_KEY": "key"}
    with serving(write_package(package, REPORTER), "serve", **variables) as runtime:
        post = partial(httpx.post, f"{runtime.url}/invocations", content=bytes(200_000))
        reply = post(headers={"Authorization": "Bearer key"}).json()
        assert post().status_code == 401
        assert not [p for p in family(runtime) if "key" in p.environ().values()]
        commands = " ".join(word for process in family(runtime) for word in process.cmdline())
    assert reply == {"forked": False, "patched": False, "threads": 1, "blas": [1], "direct": False}
    assert "log_monitor.py" in commands
    assert "RAYDOCK_STOCK_RAY is set: no fork server, no patches" in runtime.log_text()
