"""The deployment options that shape a replica's life."""

import psutil
import pytest

from tests.conformance.server import application
from tests.runtime.harness import eventually

CHECKED = {
    "health_check_period_s": 0.2,
    "health_check_timeout_s": 2,
    "graceful_shutdown_wait_loop_s": 0.1,
    "max_ongoing_requests": 1,
}
COUNTER = {"name": "counter", "actor_class": "deployment:Counter"}
BUNDLES = [{"CPU": 0.25}, {"CPU": 0.5}]
CONFIG = {
    "target_capacity": 50,
    "applications": [
        application("checked", **CHECKED, user_config={"threshold": 0.25}),
        application("halved", autoscaling_config={"min_replicas": 4, "max_replicas": 4}),
        application("auto", num_replicas="auto", max_replicas_per_node=1),
        application("shared", "placed", "Placed", deployment_actors=[COUNTER]),
        application("grouped", "placed", "Placed", placement_group_bundles=BUNDLES),
        application(
            "gang",
            "placed",
            "Placed",
            autoscaling_config={"min_replicas": 4, "max_replicas": 4},
            gang_scheduling_config={"gang_size": 2},
            ray_actor_options={"num_cpus": 0.1},
        ),
    ],
}


def test_user_config_is_applied_before_the_first_request(server):
    assert server.send("/checked").json()["config"] == {"threshold": 0.25}


@pytest.mark.parametrize("state", ["unwell", "hanging"])
def test_a_replica_whose_health_check_raises_or_hangs_is_replaced(server, state):
    pid = server.send("/checked").json()["pid"]
    (server.events / f"{state}.{pid}").touch()
    eventually(lambda: not psutil.pid_exists(pid))
    reply = server.send("/checked").json()
    assert (reply["pid"] != pid, reply["config"]) == (True, {"threshold": 0.25})


def test_requests_that_wait_for_an_unhealthy_replica_go_to_its_successor(server):
    running = server.hold("/checked")
    waiting = [server.send("/checked") for _ in range(5)]
    (server.events / f"unwell.{running.pid}").touch()
    assert running.pid not in {call.json()["pid"] for call in waiting}


def test_a_constructor_that_fails_once_is_tried_again(server):
    pid = server.send("/checked").json()["pid"]
    (server.events / "checked.broken").touch()
    (server.events / f"unwell.{pid}").touch()
    eventually(lambda: not psutil.pid_exists(pid))
    assert server.send("/checked").status == 200
    assert not (server.events / "checked.broken").exists()


def test_health_fails_while_an_application_has_lost_its_last_replica(server):
    (server.events / "checked.gated").touch()
    (server.events / f"unwell.{server.send('/checked').json()['pid']}").touch()
    eventually(lambda: not server.replicas("checked"))
    expected = server.differs(serve=200, raydock=503)
    eventually(lambda: server.client.get("/-/healthz").status_code == expected)
    waiting = server.send("/checked")
    (server.events / "checked.gated").unlink()
    assert waiting.status == 200


def test_target_capacity_scales_the_number_of_replicas(server):
    eventually(lambda: len(server.replicas("halved")) == 2)
    assert len({server.send("/halved").json()["pid"] for _ in range(40)}) == 2


def test_an_automatic_number_of_replicas_starts_at_one(server):
    assert {server.send("/auto").json()["pid"]} == server.replicas("auto")


def test_a_deployments_actor_keeps_state_between_requests(server):
    assert [server.send("/shared", count=1).json() for _ in range(3)] == [1, 2, 3]


def test_a_replica_runs_in_its_placement_group(server):
    assert server.send("/grouped").json()["bundles"] == BUNDLES


def test_a_replica_knows_its_gang(server):
    assert server.send("/gang").json()["gang"] == 2
