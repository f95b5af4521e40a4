"""An engine that dies or hangs."""

import signal

import pytest

from tests.runtime.harness import eventually, health, survivors
from tests.runtime.llm.served import engines
from tests.runtime.llm.served.engines import ask, engine_processes, sdk

pytestmark = engines.on_vllm


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    package = engines.write_llm(tmp_path_factory.mktemp("faults"), stall_timeout=20)
    with engines.serving(package) as runtime:
        yield runtime


def core(runtime):
    return next(p for p in engine_processes(runtime) if "EngineCore" in p.name())


def is_replaced(runtime, old):
    eventually(lambda: health(runtime) == 503)
    eventually(lambda: not survivors(old))
    runtime.wait_until_healthy(engines.PATIENCE_S)
    return "Paris" in ask(sdk(runtime)).choices[0].message.content


@pytest.mark.parametrize(
    ("fault", "logged"),
    [(signal.SIGKILL, "the engine has died"), (signal.SIGSTOP, "without making a token")],
)
def test_a_dead_or_hung_engine_fails_its_callers_and_health_and_is_replaced(runtime, fault, logged):
    old, stream = engine_processes(runtime), engines.endless(sdk(runtime))

    core(runtime).send_signal(fault)

    with pytest.raises(Exception, match="EngineCore encountered an issue"):
        list(stream)
    assert is_replaced(runtime, old)
    assert logged in runtime.log_text()


def test_no_engine_process_outlives_a_killed_replica(runtime):
    old = engine_processes(runtime)

    core(runtime).parent().kill()

    assert is_replaced(runtime, old)


def test_replicas_fill_the_gpus_and_one_serves_while_the_other_is_replaced(tmp_path):
    package = engines.write_llm(tmp_path / "package")

    with engines.serving(package, **engines.with_gpus(tmp_path, 2)) as runtime:
        cores = [p for p in engine_processes(runtime) if "EngineCore" in p.name()]
        replicas = [each.parent() for each in cores]
        cores[0].kill()
        eventually(lambda: not survivors(replicas[:1]))
        answers = [ask(sdk(runtime)).choices[0].message.content for _ in range(4)]
        status, processes = health(runtime), engine_processes(runtime)

    assert (len(cores), status, all("Paris" in text for text in answers)) == (2, 200, True)
    assert survivors(processes) == []
