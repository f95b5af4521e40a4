"""One client's calls, on an llm.yaml package and on `vllm serve` with the same settings."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from benchmarks.vllm_serve import vllm_serve
from raydock.local.launch import running
from raydock_runtime.llm.machine import SMALL_MODEL
from tests.runtime.harness import eventually
from tests.runtime.llm.served import engines
from tests.runtime.llm.served.engines import FRANCE, ask, sdk

pytestmark = engines.on_vllm

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": CITY, "strict": True}}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    kwargs = {
        "max_model_len": "4K",
        "enable-auto-tool-choice": True,
        "tool_call_parser": "hermes",
        "enable_prefix_caching": False,
        "allowed_origins": ["https://app.example"],
        "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
    }
    folder = tmp_path_factory.mktemp("chat")
    engines.write_adapter(folder / "noisy")
    return engines.write_llm(folder, lora="noisy", engine_kwargs=kwargs)


@pytest.fixture(scope="module")
def raydock(package):
    with engines.serving(package) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def stock(package):
    launch = vllm_serve(
        SMALL_MODEL,
        *("--max-model-len=4K", "--enable-auto-tool-choice", "--tool-call-parser=hermes"),
        *("--no-enable-prefix-caching", '--allowed-origins=["https://app.example"]'),
        *("--enable-lora", f"--lora-modules=noisy={package / 'noisy'}"),
        '--structured-outputs-config={"backend": "xgrammar", "disable_any_whitespace": true}',
    )
    with running(launch, package.with_name("vllm-serve.log")) as runtime:
        runtime.wait_until_healthy(engines.PATIENCE_S)
        yield runtime


@pytest.fixture
def on_both(raydock, stock):
    """What a call gives on Raydock, having made sure that `vllm serve` gives the same."""

    def on_both(call):
        ours, theirs = (call(sdk(server)) for server in (raydock, stock))
        assert ours == theirs
        return ours

    return on_both


def test_chat(on_both):
    def call(client):
        answer = ask(client, SMALL_MODEL)
        return answer.choices[0].message.content, answer.model, answer.usage

    assert "Paris" in on_both(call)[0]


def test_a_streamed_chat_with_its_usage(on_both):
    def call(client):
        *chunks, last = ask(
            client, SMALL_MODEL, stream=True, stream_options={"include_usage": True}
        )
        return "".join(
            c.choices[0].delta.content or "" for c in chunks
        ), last.usage.completion_tokens

    text, tokens = on_both(call)
    assert ("Paris" in text, tokens) == (True, 8)


def test_completions(on_both):
    def call(client):
        prompts = ["The capital of France is", "The capital of Japan is"]
        answer = client.completions.create(model=SMALL_MODEL, prompt=prompts, temperature=0)
        return [choice.text for choice in answer.choices]

    france, japan = on_both(call)
    assert ("Paris" in france, "Tokyo" in japan) == (True, True)


def test_the_list_of_models(on_both):
    listed = on_both(lambda client: [(m.id, m.max_model_len) for m in client.models.list()])
    assert listed == [(SMALL_MODEL, 4096), ("noisy", None)]


def test_a_tool_call(on_both):
    def call(client):
        choice = {"type": "function", "function": {"name": "weather"}}
        answer = ask(client, SMALL_MODEL, tools=[TOOL], tool_choice=choice, max_tokens=60)
        [tool] = answer.choices[0].message.tool_calls
        return tool.function.name, json.loads(tool.function.arguments)

    name, arguments = on_both(call)
    assert (name, list(arguments)) == ("weather", ["city"])


def test_tools_that_the_model_may_choose_are_accepted(on_both):
    assert on_both(lambda c: ask(c, SMALL_MODEL, tools=[TOOL]).choices[0].message.content)


def test_structured_output(on_both):
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}

    def call(client):
        answer = ask(client, SMALL_MODEL, response_format=form, max_tokens=30)
        return json.loads(answer.choices[0].message.content)

    assert on_both(call) == {"city": "Paris"}


def test_the_adapter_answers_by_name_and_where_no_model_is_named(on_both, raydock):
    adapted = on_both(lambda client: ask(client, "noisy").choices[0].message.content)

    assert "Paris" not in adapted
    assert ask(sdk(raydock), "").choices[0].message.content == adapted


@pytest.mark.parametrize(
    ("options", "status"),
    [({"model": "other"}, 404), ({"temperature": -1}, 400), ({"max_tokens": 10**6}, 400)],
)
def test_errors(on_both, options, status):
    def call(client):
        with pytest.raises(Exception, match=f"Error code: {status}") as caught:
            ask(client, **{"model": SMALL_MODEL, **options})
        return type(caught.value), caught.value.body

    assert on_both(call)[1]["message"]


def test_every_route_is_there(on_both):
    paths = on_both(lambda c: set(httpx.get(str(c.base_url.join("/openapi.json"))).json()["paths"]))
    assert {"/tokenize", "/v1/responses", "/v1/messages"} <= paths


def test_a_browser_of_an_allowed_origin_is_admitted(on_both):
    def call(client):
        reply = httpx.get(f"{client.base_url}models", headers={"origin": "https://app.example"})
        return reply.headers.get("access-control-allow-origin")

    assert on_both(call) == "https://app.example"


def test_more_requests_run_at_once_than_serves_default_of_five(raydock):
    with ThreadPoolExecutor(8) as pool:
        streams = list(pool.map(engines.endless, [sdk(raydock)] * 8))
    assert engines.running_requests(raydock) == 8

    for stream in streams:
        stream.close()

    eventually(lambda: engines.running_requests(raydock) == 0)


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/", {}), ("/v1/chat/completions", {}), ("/", {"x-request-timeout-seconds": "4"})],
)
def test_a_caller_who_gives_up_before_the_answer_frees_its_sequence(raydock, path, headers):
    body = {"messages": FRANCE, "max_tokens": 4000, "ignore_eos": True}
    with ThreadPoolExecutor() as pool:
        call = pool.submit(httpx.post, raydock.url + path, json=body, headers=headers, timeout=6)
        eventually(lambda: engines.running_requests(raydock) == 1)
        assert isinstance(call.exception(), httpx.ReadTimeout) or call.result().status_code == 408

    eventually(lambda: engines.running_requests(raydock) == 0)
    metrics = httpx.get(f"{raydock.url}/metrics").text
    [made] = (line for line in metrics.splitlines() if line.startswith("vllm:generation_tokens_t"))
    assert float(made.split()[-1]) < 4000
