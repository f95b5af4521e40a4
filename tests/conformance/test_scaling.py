"""Replicas that come and go while requests wait and run."""

import psutil
import pytest

from tests.conformance.server import LARGE, application
from tests.runtime.harness import eventually

QUICK = {
    "metrics_interval_s": 0.2,
    "look_back_period_s": 1,
    "upscale_delay_s": 0,
    "downscale_delay_s": 1,
}
BACKLOG = {**QUICK, "min_replicas": 1, "max_replicas": 3, "target_ongoing_requests": 2}
ONE_SLOT = {"max_ongoing_requests": 1, "graceful_shutdown_wait_loop_s": 0.1}
BY_HAND = {
    **QUICK,
    "max_replicas": 2,
    "downscale_delay_s": 0,
    "policy": {"policy_function": "events:replicas_wanted"},
}
CONFIG = {
    "applications": [
        application("backlog", **ONE_SLOT, autoscaling_config=BACKLOG),
        application("roomy", max_ongoing_requests=20, autoscaling_config=BACKLOG),
        application("zero", **ONE_SLOT, autoscaling_config={**BACKLOG, "min_replicas": 0}),
        application(
            "inner",
            "composed",
            max_ongoing_requests=100,
            others=[{"name": "Child", **ONE_SLOT, "autoscaling_config": BACKLOG}],
        ),
        application("initial", autoscaling_config={"initial_replicas": 2, "max_replicas": 3}),
        application(
            "patient", **ONE_SLOT, autoscaling_config=BY_HAND, graceful_shutdown_timeout_s=600
        ),
        application("hasty", **ONE_SLOT, autoscaling_config=BY_HAND, graceful_shutdown_timeout_s=1),
    ]
}


def busy_replicas(calls):
    return {call.noted("started") for call in calls} - {None}


def finish(calls):
    for call in calls:
        call.release()
    assert {call.status for call in calls} == {200}


def fill_two_replicas(server, name):
    (server.events / f"{name}.wanted").write_text("2")
    return [server.hold(f"/{name}") for _ in range(2)]


@pytest.mark.parametrize(("name", "unscaled"), [("backlog", 0), ("inner", 1)])
def test_a_backlog_adds_replicas_that_take_from_it_and_then_leave(server, name, unscaled):
    calls = [server.send(f"/{name}", hold=1) for _ in range(60)]
    eventually(lambda: len(busy_replicas(calls)) == 3)
    finish(calls)
    eventually(lambda: len(server.replicas(name)) == 1 + unscaled)


def test_each_running_request_counts_once_toward_the_target(server):
    calls = [server.hold("/roomy") for _ in range(4)]
    eventually(lambda: len(server.replicas("roomy")) >= 2)
    server.settle(4)
    assert len(server.replicas("roomy")) == 2
    finish(calls)


@pytest.mark.parametrize("body", [b"{}", LARGE], ids=["small", "large"])
def test_a_request_wakes_an_application_that_has_gone_to_zero(server, body):
    eventually(lambda: not server.replicas("zero"))
    assert server.client.get("/-/healthz").status_code == 200
    assert server.send("/zero", body).json()["size"] == len(body)


def test_a_backlog_at_zero_is_shared_by_the_replicas_that_it_starts(server):
    eventually(lambda: not server.replicas("zero"))
    calls = [server.send("/zero", hold=1) for _ in range(12)]
    eventually(lambda: len(busy_replicas(calls)) == 3)
    finish(calls)


def test_a_running_request_keeps_its_replica_from_going_to_zero(server):
    eventually(lambda: not server.replicas("zero"))
    call = server.hold("/zero")
    server.settle(4)
    call.release()
    assert call.json()["pid"] == server.send("/zero").json()["pid"]


def test_initial_replicas_start_before_any_load(server):
    assert eventually(lambda: len(server.replicas("initial")) == 2)


def test_a_replica_that_is_scaled_away_finishes_its_request_and_takes_no_other(server):
    running = fill_two_replicas(server, "patient")
    waiting = [server.send("/patient") for _ in range(10)]
    (server.events / "patient.wanted").write_text("1")
    eventually(
        lambda: (
            "Removing 1 replica from Deployment(name='Probe', app='patient')"
            in server.runtime.log_text()
        )
    )
    server.settle(3)
    finish(running)
    [kept] = {call.json()["pid"] for call in waiting}
    [removed] = {call.pid for call in running} - {kept}
    eventually(lambda: not psutil.pid_exists(removed))
    assert (server.events / f"deleted.{removed}").exists()


def test_a_request_that_outlasts_the_graceful_shutdown_timeout_is_the_only_one_cut(server):
    running = fill_two_replicas(server, "hasty")
    waiting = [server.send("/hasty") for _ in range(10)]
    (server.events / "hasty.wanted").write_text("1")
    [cut] = eventually(lambda: [call for call in running if call.answered])
    assert cut.lost == server.differs(serve=500, raydock=502)
    running.remove(cut)
    finish(running + waiting)
