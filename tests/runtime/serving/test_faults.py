import os
import signal

import httpx
import psutil
import pytest

from tests.runtime.harness import (
    GATED,
    PATIENCE_S,
    eventually,
    family,
    health,
    serving,
    survivors,
    write_package,
)


def answerers(runtime, requests=6):
    return {httpx.get(runtime.url, timeout=PATIENCE_S).json() for _ in range(requests)}


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(pid))


def test_health_follows_the_replicas_until_they_cannot_restart(package):
    with serving(write_package(package, GATED, go=""), REPLICAS="2") as runtime:
        first, second = answerers(runtime)
        (package / "go").unlink()

        kill(first)
        assert answerers(runtime) == {second}
        assert health(runtime) == 200
        assert "unhealthy:" not in runtime.log_text()

        kill(second)
        eventually(lambda: health(runtime) == 503)

        (package / "go").touch()
        # Sent during the outage, this waits for a replica.
        assert not answerers(runtime, 1) & {first, second}
        eventually(lambda: health(runtime) == 200 and len(answerers(runtime)) == 2)

        (package / "broken").touch()
        for pid in answerers(runtime):
            kill(pid)
        assert runtime.process.wait(PATIENCE_S) == 1
    assert "the weights are gone" in runtime.log_text().rpartition("Gated cannot start")[2]


@pytest.mark.parametrize(
    ("name", "said"), [("raylet", "Ray's raylet died"), ("haproxy", "HAProxy died")]
)
def test_a_dead_process_ends_the_container(package, name, said):
    with serving(write_package(package, GATED, go="")) as runtime:
        processes = family(runtime)
        next(process for process in processes if process.name() == name).kill()
        assert runtime.process.wait(PATIENCE_S) == 1
    assert said in runtime.log_text()
    assert survivors(processes) == []


def test_two_runtimes_run_side_by_side_and_a_killed_one_leaves_nothing(package, tmp_path):
    other = write_package(tmp_path / "other", GATED, go="")
    with (
        serving(write_package(package, GATED, go="")) as one,
        serving(other, RAYDOCK_FORK_WORKERS="0") as two,
    ):
        assert answerers(one) != answerers(two)
        tokens = [family(runtime)[0].environ()["RAY_AUTH_TOKEN"] for runtime in (one, two)]
        assert tokens[0] != tokens[1]

        # Ray's runtime_env agent follows too, but only after a minute of its own retries.
        processes = [process for process in family(one) if "Agent" not in process.cmdline()[0]]
        one.process.kill()
        eventually(lambda: survivors(processes) == [])
        assert len(answerers(two)) == 1
