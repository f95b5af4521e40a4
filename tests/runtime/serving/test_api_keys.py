"""API keys as users save them, and on a real runtime whose secret is in moto."""

import json
import socket
from pathlib import Path

import boto3
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from raydock_runtime.findings import RaydockError
from raydock_runtime.serving.api_keys import ApiKeys, read_keys
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings
from tests.raydock.account import aws
from tests.runtime.harness import eventually, failed_start, family, serving, write_package

__all__ = ["aws"]

ONE, TWO, THREE = (f"{name}-0123456789abcdef" for name in ("one", "two", "three"))
SECRET = "RAYDOCK_SECRET_RAYDOCK_API_KEYS"
MIRROR = """
    import os
    from fastapi import FastAPI, Request, WebSocket
    from ray import serve

    api = FastAPI()

    @serve.deployment
    @serve.ingress(api)
    class Mirror:
        @api.post("/")
        async def seen(self, request: Request):
            return {"size": len(await request.body()), **request.headers, **os.environ}

        @api.websocket("/socket")
        async def socket(self, socket: WebSocket):
            await socket.accept()
            await socket.send_json(dict(socket.headers))
            await socket.close()

    app = Mirror.bind()
"""


@pytest.mark.parametrize(
    "text",
    [
        f"{ONE}\n{TWO}",
        f"\ufeff{ONE}\r\n\r\n  {TWO}\t\r\n{ONE}\r\n",
        f"{ONE}, {TWO},",
        f"# Ask Ana, first\n\"{ONE}\"  # search\n'{TWO}'\n#{THREE}",
        json.dumps({"search": ONE, "billing": TWO}),
        "\ufeff" + json.dumps({"keys": [ONE, TWO], "version": 2}, indent=2),
        json.dumps({"keys": f"{ONE}\r\n{TWO}"}),
        json.dumps([ONE, TWO]),
    ],
    ids=range(8),
)
def test_a_secret_gives_the_same_keys_however_it_was_saved(text):
    found = read_keys(text, secret="s")
    assert (found.keys, found.warnings) == ((ONE, TWO), ())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{ONE}\nsearch: {TWO}", "line 2 of the secret s is ignored"),
        (f"{ONE}\n{TWO}\\n{THREE}", "backslash"),
        (f"{ONE}\n\u201c{TWO}\u201d", "ASCII"),
        (f"{ONE}\na,password", "under 16"),
        (json.dumps({"username": "admin", "password": ONE}), "value 1 of the secret s is ignored"),
    ],
)
def test_what_may_not_be_a_key_is_passed_over_and_never_quoted(text, said):
    found = read_keys(text, secret="s")
    [warning] = found.warnings
    assert (found.keys, said in warning) == ((ONE,), True)
    assert "0123" not in repr(found)


def test_a_short_key_that_is_plainly_meant_works_with_a_warning():
    for found in (read_keys("abc\ndef", secret="s"), read_keys("abc,def")):
        assert found.keys == ("abc", "def")
        assert "under 16" in found.warnings[0]


def test_a_key_keeps_its_own_punctuation():
    key = "a#b=c:{d}|0123456789'"
    assert read_keys(key, secret="s").keys == (key,)


@given(st.text("ab ,#\"'\\\r\n\0é\ufeff"))
def test_any_key_that_is_read_can_be_sent_in_a_header(text):
    for key in read_keys(text).keys:
        assert key
        assert set(key) <= set("ab#'")


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "holds no key"), ('{"":""}', "holds no key"), (f'{{"a": "{ONE}', "is not JSON")],
)
def test_a_variable_with_no_key_is_refused_and_does_not_turn_keys_off(text, said):
    environ = {"RAYDOCK_API_KEYS": text}
    assert read_settings([], environ).api_keys
    with pytest.raises(RaydockError, match=said) as caught:
        ApiKeys(environ, 60)
    assert ONE not in str(caught.value)


@pytest.mark.parametrize(
    ("config", "variables"),
    [
        ({"grpc_options": {"grpc_servicer_functions": ["a.b"]}}, {}),
        ({}, {"RAY_SERVE_ENABLE_HA_PROXY": "1"}),
    ],
)
def test_a_port_that_bypasses_haproxy_is_refused_only_beside_keys(config, variables):
    def errors(**more):
        settings = read_settings([], variables | more)
        _, found = lay_out(
            settings, {"applications": [], **config}, proxy_port=1, ray_metrics_port=2
        )
        return [finding.message for finding in found if finding.is_fatal]

    assert errors() == []
    assert "without an API key" in errors(RAYDOCK_API_KEYS=ONE)[0]


@pytest.fixture(scope="module")
def secrets(aws):
    client = boto3.client("secretsmanager")
    client.create_secret(Name="keys", SecretString=f"\ufeff{ONE}\r\n\r\n{TWO}\r\n")
    client.create_secret(Name="blank", SecretString="\r\n")
    return client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("secret", "said"),
    [("blank", "the secret blank holds no key"), ("absent", "could not read the secret absent")],
)
def test_a_runtime_whose_secret_gives_no_key_never_listens(secrets, tmp_path, secret, said):
    log = failed_start(write_package(tmp_path / "package", MIRROR), **{SECRET: secret})
    assert said in log
    assert "reading the package" not in log


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def admitted(runtime):
    keys = (ONE, TWO, THREE, ONE[:-1], "wrong")
    return [key for key in keys if httpx.post(runtime.url, headers=bearer(key)).is_success]


def check_that_keys_guard_it_and_stay_out_of_it(runtime):
    assert admitted(runtime) == [ONE, TWO]
    assert httpx.post(runtime.url, content=bytes(5_000_000)).status_code == 401
    seen = httpx.post(runtime.url, content=bytes(200_000), headers=bearer(ONE))
    assert seen.json()["size"] == 200_000

    address = runtime.url.replace("http", "ws") + "/socket"
    with pytest.raises(InvalidStatus, match="401"):
        connect(address)
    with connect(address, additional_headers=bearer(TWO)) as websocket:
        socket_headers = websocket.recv()

    places = [seen.text, socket_headers, runtime.log_text()]
    for process in family(runtime):
        if process.is_running() and (folder := Path(f"/proc/{process.pid}")).exists():
            places += [
                (folder / name).read_text(errors="replace") for name in ("cmdline", "environ")
            ]
    assert not [place for place in places if "0123456789abcdef" in place]


@pytest.mark.slow
def test_a_runtime_follows_its_secret_and_keeps_its_keys_while_that_is_unreadable(
    secrets, tmp_path
):
    variables = {SECRET: "keys", "RAYDOCK_API_KEYS_REFRESH": "0.5"}
    package = write_package(tmp_path / "package", MIRROR)
    with serving(package, RAYDOCK_ACCESS_LOG="1", **variables) as runtime:
        check_that_keys_guard_it_and_stay_out_of_it(runtime)

        secrets.put_secret_value(SecretId="keys", SecretString=json.dumps({"a": TWO, "b": THREE}))
        eventually(lambda: admitted(runtime) == [TWO, THREE])

        secrets.delete_secret(SecretId="keys")
        eventually(lambda: "the API keys stay as they were" in runtime.log_text())
        assert admitted(runtime) == [TWO, THREE]

        secrets.restore_secret(SecretId="keys")
        secrets.put_secret_value(SecretId="keys", SecretString="# none")
        eventually(lambda: admitted(runtime) == [])
        secrets.put_secret_value(SecretId="keys", SecretString=ONE)
        eventually(lambda: admitted(runtime) == [ONE])
    assert "0123456789abcdef" not in runtime.log_text()


def test_keys_stay_while_secrets_manager_cannot_be_reached(secrets, monkeypatch, capsys):
    secrets.create_secret(Name="far", SecretString=ONE)
    keys = ApiKeys({SECRET: "far"}, 3600)
    eventually(keys.are_known)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        keys.read("far")
        keys.read("far")
        with pytest.raises(RaydockError, match="Could not connect"):
            eventually(ApiKeys({SECRET: "far"}, 3600).are_known)
    assert (keys.are_known(), keys.digests) == (True, read_keys(ONE).digests)
    assert capsys.readouterr().out.count("the API keys stay as they were") == 1
