"""Batching, composition, multiplexing and custom routing."""

from tests.conformance.server import application
from tests.runtime.harness import eventually

BOUNDED = {"name": "Child", "max_ongoing_requests": 1, "max_queued_requests": 1}
ROUTER = {"request_router_class": "routers:LowestId"}
CONFIG = {
    "applications": [
        application("batched", "batched", "Batched", max_ongoing_requests=8),
        application("narrow", "batched", "Batched", max_ongoing_requests=2),
        application("composed", "composed", others=[BOUNDED]),
        application("models", "multiplexed", "Multiplexed", num_replicas=2),
        application("routed", num_replicas=2, request_router_config=ROUTER),
        application("cache", "multiplexed", "Multiplexed"),
    ]
}


def ask(server, path, model):
    return server.send(path, headers={"serve_multiplexed_model_id": model}).json()


def test_requests_fill_batches_and_each_gets_its_own_result(server):
    calls = [server.send("/batched") for _ in range(16)]
    assert [call.json() for call in calls] == [{"name": call.name, "batch": 4} for call in calls]


def test_max_ongoing_requests_caps_a_batch(server):
    calls = [server.send("/narrow") for _ in range(4)]
    assert [call.json()["batch"] for call in calls] == [2] * 4


def test_a_batch_that_raises_fails_all_its_requests(server):
    calls = [server.send("/batched", fail=1), *(server.send("/batched") for _ in range(3))]
    assert [call.status for call in calls] == [500] * 4


def test_a_batch_streams_to_each_of_its_callers(server):
    for call in [server.send("/batched", stream=1) for _ in range(4)]:
        assert call.body.decode() == f"{call.name} 0 of 4\n{call.name} 1 of 4\n"


def test_a_deployment_gets_anothers_result_or_its_exception(server):
    assert server.send("/composed").json()["pid"] in server.replicas("composed")
    assert server.send("/composed", fail=1).status == 500


def test_backpressure_from_an_inner_deployment_reaches_the_caller(server):
    first = server.hold("/composed")
    calls = [server.send("/composed") for _ in range(3)]
    eventually(lambda: sum(call.answered for call in calls) >= 2)
    first.release()
    assert sorted(call.status for call in calls) == [200, 503, 503]


def test_a_models_requests_go_to_the_replica_that_holds_it(server):
    first = ask(server, "/models", "a")
    assert first["model"] == "a"
    # Serve's router hears of a loaded model a moment later.
    server.settle(3)
    assert {ask(server, "/models", "a")["pid"] for _ in range(20)} == {first["pid"]}


def test_the_model_used_longest_ago_makes_room(server):
    assert [ask(server, "/cache", model) for model in "abacab"][-1]["loads"] == list("abcb")


def test_a_model_id_reaches_an_ingress_that_does_not_multiplex(server):
    assert ask(server, "/composed", "a")["model"] == "a"


def test_a_custom_router_chooses_the_replica(server):
    assert len({server.send("/routed").json()["pid"] for _ in range(20)}) == 1
