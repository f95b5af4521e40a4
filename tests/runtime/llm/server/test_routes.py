import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from raydock_runtime.llm.server.routes import OpenAiRoutes


async def echo(scope, receive, send):
    body = await Request(scope, receive).body()
    await JSONResponse([scope["path"], body.decode()])(scope, receive, send)


def client(default_model=None, key=None):
    return TestClient(OpenAiRoutes(echo, default_model, key))


@pytest.mark.parametrize("path", ["/", "/invocations"])
@pytest.mark.parametrize(
    ("body", "route"),
    [
        ('{"messages": 1, "prompt": 2}', "/v1/chat/completions"),
        ('{"prompt": "é"}', "/v1/completions"),
        ('{"input": []}', "/v1/embeddings"),
        ('{"query": ""}', "/v1/rerank"),
        ('{"text_1": ""}', "/invocations"),
    ],
)
def test_the_bodys_keys_pick_the_api_and_the_body_is_unchanged(path, body, route):
    assert client().post(path, content=body).json() == [route, body]


@pytest.mark.parametrize("body", [b"", b"Hello", b"[]", b"\xff", b"[" * 10**5], ids=len)
def test_a_body_that_is_no_json_object_is_refused(body):
    reply = client().post("/", content=body)
    assert (reply.status_code, "JSON object" in reply.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ("{}", '{"model": "adapter"}'),
        ('{"model": ""}', '{"model": "adapter"}'),
        ('{"model":"base"}', '{"model":"base"}'),
        ("not JSON", "not JSON"),
    ],
)
def test_a_request_that_names_no_model_gets_the_adapter(body, sent):
    assert client("adapter").post("/v1/completions", content=body).json()[1] == sent


@pytest.mark.parametrize(
    ("path", "header", "status"),
    [
        ("/invocations", "", 401),
        ("/tokenize", "Bearer ses", 401),
        ("/tokenize", "Basic sesame", 401),
        ("/invocations", "bearer sesame", 200),
        ("/health", "", 200),
    ],
)
def test_vllms_own_key_guards_every_route_but_health(path, header, status):
    reply = client(key="sesame").post(path, json={}, headers={"authorization": header})
    assert reply.status_code == status
