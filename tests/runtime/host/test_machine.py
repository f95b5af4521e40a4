import os
import socket

import pytest

from raydock_runtime.host import machine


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


def test_a_free_port_is_kept_for_the_server_that_names_it():
    ports = [machine.free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    with socket.create_server((machine.LOOPBACK, ports[0])) as server:
        assert server.getsockname()[1] == ports[0]
