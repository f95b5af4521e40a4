from types import SimpleNamespace

import pytest

from raydock_runtime.llm.server.watchdog import Watchdog


@pytest.fixture
def engine():
    engine = SimpleNamespace(errored=False, busy=True)
    engine.output_processor = SimpleNamespace(
        process_outputs=lambda outputs: outputs, has_unfinished_requests=lambda: engine.busy
    )
    return engine


def test_an_idle_engine_is_never_stalled(engine):
    engine.busy = False
    assert Watchdog(engine, 10).fault(1000) is None


def test_each_output_starts_the_wait_again(engine):
    watchdog = Watchdog(engine, 10)
    for _ in range(3):
        assert watchdog.fault(9) is None
        assert engine.output_processor.process_outputs(["token"]) == ["token"]
    assert "for 10 s without making a token" in watchdog.fault(11)


def test_callers_who_give_up_do_not_hide_a_hang(engine):
    watchdog = Watchdog(engine, 10)
    faults = []
    for engine.busy in (True, False, True):
        faults.append(bool(watchdog.fault(6)))
    assert faults == [False, False, True]
