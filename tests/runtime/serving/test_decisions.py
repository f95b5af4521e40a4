"""The runtime's rules that need no process."""

import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock_runtime.findings import RaydockError
from raydock_runtime.host import machine, scratch
from raydock_runtime.package.fit import Demand
from raydock_runtime.ray_internals.isolation import isolated_environment
from raydock_runtime.serving.driver.plan import threads_per_replica
from raydock_runtime.serving.driver.serve_config import behind_haproxy, without_gpus
from raydock_runtime.serving.environment import ray_environment
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings

OPTIONS = {"host": "0.0.0.0", "port": 9000, "request_timeout_s": 7, "keep_alive_timeout_s": 5}


def layout(arguments=(), variables=None, prefixes=("/",), **config):
    applications = [{"name": str(prefix), "route_prefix": prefix} for prefix in prefixes]
    settings = read_settings(arguments, variables or {})
    config = {"applications": applications, **config}
    return lay_out(settings, config, proxy_port=1, ray_metrics_port=2)


@pytest.mark.parametrize(
    ("arguments", "variables", "address"),
    [
        ([], {}, ("127.0.0.1", 8000)),
        (["a:b"], {"RAY_SERVE_HTTP_HOST": "::", "RAY_SERVE_HTTP_PORT": "81"}, ("::", 81)),
        (["serve"], {"RAY_SERVE_HTTP_PORT": "81"}, ("0.0.0.0", 8080)),
        (["serve"], {"SAGEMAKER_BIND_TO_PORT": "82"}, ("0.0.0.0", 82)),
    ],
)
def test_each_mode_listens_where_its_platform_expects(arguments, variables, address):
    result, findings = layout(arguments, variables)
    assert ((result.host, result.port), result.request_timeout, findings) == (address, 300, [])


@pytest.mark.parametrize("spell", [lambda value: value, str])
def test_http_options_are_honoured(spell):
    result, findings = layout(http_options={key: spell(value) for key, value in OPTIONS.items()})
    assert [result.host, result.port, result.request_timeout, result.keep_alive] == [
        *OPTIONS.values()
    ]
    assert findings == []


def test_what_beats_http_options_is_named():
    result, findings = layout(["serve"], {"RAYSERVE_BACKEND_TIMEOUT": "9"}, http_options=OPTIONS)
    assert (result.port, result.request_timeout) == (8080, 9)
    assert [finding.message for finding in findings] == [
        "SageMaker's port (8080) wins over http_options.port (9000)",
        "RAYSERVE_BACKEND_TIMEOUT (9.0) wins over http_options.request_timeout_s (7)",
    ]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"http_options": {"ssl_certfile": "a.pem"}}, "http_options.ssl_certfile"),
        ({"proxy_location": "Disabled"}, "proxy_location"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(config, name):
    [finding] = layout(**config)[1]
    assert (finding.severity, finding.message.split()[0]) == ("error", name)


@pytest.mark.parametrize(
    ("prefixes", "route", "expected", "severities"),
    [
        (["/only", None], "", "/only/", []),
        (["/a", "/"], "", "/", []),
        (["/a", "/b"], "", "/", ["warning"]),
        (["/a", "/b"], "/b/x", "/b/x", []),
        (["/a", "/b"], "/bb", "/bb", ["error"]),
    ],
)
def test_invocations_go_to_the_route_the_root_or_the_only_prefix(
    prefixes, route, expected, severities
):
    result, findings = layout(["serve"], {"RAYDOCK_ROUTE": route}, prefixes)
    assert (result.invocation_route, [f.severity for f in findings]) == (expected, severities)


@given(
    st.sampled_from(["RAYSERVE_BACKEND_TIMEOUT", "RAYDOCK_MAX_QUEUE", "RAYDOCK_CPU_ONLY"]),
    st.text() | st.floats().map(str) | st.integers().map(str),
)
def test_any_value_is_usable_or_refused_by_name(name, value):
    try:
        settings = read_settings([], {name: value})
    except RaydockError as error:
        outcome = name in str(error)
    else:
        outcome = 0 < (settings.request_timeout or 1) < 2**31 / 1000 and settings.max_queue > 0
    assert outcome


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 192),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 192),
        ({}, 192),
    ],
)
def test_a_containers_quota_limits_a_large_hosts_cpus(tmp_path, monkeypatch, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(192), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 192)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert machine.count_cpus(tmp_path) == cpus


@pytest.mark.parametrize(
    ("script", "visible", "gpus"),
    [
        ("echo 'GPU 0: A'; echo '  MIG 1g'; echo 'GPU 1: B'", {}, 2),
        ("echo 'GPU 0: A'; echo 'GPU 1: B'", {"CUDA_VISIBLE_DEVICES": "1"}, 1),
        ("echo 'GPU 0: A'", {"CUDA_VISIBLE_DEVICES": ""}, 0),
        ("echo 'Failed to initialize NVML'; exit 9", {}, 0),
    ],
)
def test_gpus_are_counted_with_nvidia_smi(tmp_path, script, visible, gpus):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert machine.count_gpus({"PATH": str(tmp_path), **visible}) == gpus


@pytest.mark.parametrize(
    ("demands", "threads"),
    [
        ([Demand("one")], 8),
        ([Demand("light", cpus=0.1), Demand("heavy", max_replicas=2)], 4),
        ([Demand("many", max_replicas=9)], 1),
        ([Demand("asks", cpus=2)], 2),
        ([Demand("asks", cpus=2), Demand("does not")], None),
        ([], None),
    ],
)
def test_replicas_share_the_cores_unless_they_ask_for_their_own(demands, threads):
    assert threads_per_replica(demands, cores=8) == threads


def test_cpu_only_keeps_all_but_the_gpus():
    deployment = {
        "name": "A",
        "ray_actor_options": {"num_gpus": 1, "num_cpus": 2, "accelerator_type": "L4"},
        "placement_group_bundles": [{"CPU": 2, "GPU": 1}, {"GPU": 1}],
    }
    config = without_gpus({"applications": [{"deployments": [deployment]}]})
    assert config["applications"][0]["deployments"] == [
        {
            "name": "A",
            "ray_actor_options": {"num_cpus": 2},
            "placement_group_bundles": [{"CPU": 2}, {"memory": 1}],
        }
    ]


@pytest.mark.parametrize("actor", [{}, {"num_cpus": 2}, {"num_cpus": 2, "num_gpus": 0}])
def test_new_bundles_for_a_running_deployment_come_with_a_change_that_serve_notices(actor):
    options = {"ray_actor_options": actor, "placement_group_bundles": [{"CPU": 2, "GPU": 1}]}
    config = without_gpus({"applications": [{}]}, {"default": {"A": options}})
    changed = config["applications"][0]["deployments"][0]["ray_actor_options"]
    assert changed != actor
    assert {"num_gpus": 0} | changed == {"num_gpus": 0} | actor


def test_a_free_port_is_kept_for_the_server_that_names_it():
    ports = [machine.free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    with socket.create_server((machine.LOOPBACK, ports[0])) as server:
        assert server.getsockname()[1] == ports[0]


def test_serves_access_log_is_off_unless_the_config_asks():
    applications = [{"logging_config": {"log_level": "DEBUG"}}]
    config = {"logging_config": {"enable_access_log": True}, "applications": applications}
    result = behind_haproxy(config, proxy_port=1)
    assert result["logging_config"] == {"enable_access_log": True}
    assert result["applications"][0]["logging_config"]["enable_access_log"] is False


def test_a_users_ray_variable_wins_over_ours(tmp_path):
    environ = {"RAY_worker_niceness": "5", "RAY_AUTH_MODE": "disabled"}
    assert environ.items() <= ray_environment(read_settings([], {}), tmp_path, environ).items()


def test_ray_gets_a_home_that_stops_its_probes_and_keeps_the_users_caches(tmp_path):
    (tmp_path / "own" / ".aws").mkdir(parents=True)
    environment = isolated_environment(tmp_path, {"HOME": str(tmp_path / "own")})
    home = tmp_path / "home"
    assert environment["HOME"] == str(home)
    assert (home / "ray_bootstrap_config.yaml").is_file()
    assert (home / ".aws").resolve() == tmp_path / "own" / ".aws"
    assert environment["XDG_CACHE_HOME"] == str(tmp_path / "own" / ".cache")


def test_caches_go_to_scratch_where_home_cannot_be_written(tmp_path):
    environment = isolated_environment(tmp_path, {"HOME": str(tmp_path / "absent")})
    assert environment["XDG_CACHE_HOME"] == str(tmp_path / "home" / ".cache")


def test_the_stalest_logs_go_once_restarts_have_left_too_many(tmp_path):
    logs = tmp_path / "session_latest" / "logs" / "serve"
    logs.mkdir(parents=True)
    for age in range(50):
        (logs / f"{age}.log").write_text("x")
        os.utime(logs / f"{age}.log", (1000 - age, 1000 - age))
    scratch.prune_logs(tmp_path, budget=2**20)
    assert sorted(path.stem for path in logs.iterdir()) == ["0", "1", "2", "3"]


def test_a_killed_runtimes_folder_is_removed_and_a_live_ones_is_kept():
    code = (
        "import os; from raydock_runtime.host.scratch import scratch_folder\n"
        "with scratch_folder() as folder: print(folder, flush=True); os._exit(0)"
    )
    with scratch.scratch_folder() as live:
        left = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
        with scratch.scratch_folder():
            assert (live.exists(), os.access(left, os.F_OK)) == (True, False)
    assert not live.exists()
