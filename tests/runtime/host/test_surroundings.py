"""A real runtime on a machine that is short of something."""

import subprocess

import httpx
import pytest

from raydock.local.launch import Runtime, local_launch
from tests.runtime.harness import (
    GATED,
    PATIENCE_S,
    failed_start,
    needs_namespaces,
    serving,
    write_package,
)

pytestmark = pytest.mark.slow

CHATTY = """
    from ray import serve

    @serve.deployment
    def chatty():
        print("x" * 30_000_000)

    app = chatty.bind()
"""


def with_open_files(limit):
    return ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh"]


def with_read_only_tmp(but):
    """Mounts in a namespace of its own. `but` stays writable, wherever it is."""
    script = 'mount --bind "$0" "$0" && mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp'
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', str(but)]


def test_it_serves_and_stops_while_nothing_reads_its_output(package):
    launch = local_launch(write_package(package, CHATTY))
    with subprocess.Popen(
        launch.command, env=launch.environment, stdout=subprocess.PIPE
    ) as process:
        runtime = Runtime(launch, process, log=None)
        try:
            runtime.wait_until_healthy(PATIENCE_S)
            assert httpx.get(launch.url, timeout=PATIENCE_S).status_code == 200
        finally:
            status = runtime.stop()
    assert status == 0


@needs_namespaces()
def test_it_uses_tmpdir_where_tmp_is_read_only(package, tmp_path):
    write_package(package, GATED, go="")
    with serving(package, through=with_read_only_tmp(tmp_path), TMPDIR=str(tmp_path)) as runtime:
        assert httpx.post(runtime.url, content=bytes(1_000_000)).status_code == 200
        assert list(tmp_path.glob("raydock-run-*"))


@needs_namespaces()
def test_with_nowhere_to_write_it_names_the_folder_that_it_needs(package, tmp_path):
    log = failed_start(package, through=with_read_only_tmp(tmp_path), TMPDIR="")
    assert "cannot write in /tmp" in log
    assert "TMPDIR" in log


def test_it_serves_within_a_low_limit_on_open_files_and_says_what_that_costs(package):
    with serving(write_package(package, GATED, go=""), through=with_open_files(256)) as runtime:
        assert httpx.get(runtime.url).status_code == 200
    assert "the limit on open files is 256, so RAYDOCK_MAX_QUEUE is 42" in runtime.log_text()


def test_a_limit_on_open_files_that_is_too_low_is_named(package):
    log = failed_start(package, through=with_open_files(64))
    assert "the limit on open files is 64, and the runtime needs 256" in log
