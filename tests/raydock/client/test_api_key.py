"""Where `invoke` and `load` find an API key, and where it goes."""

import socket
import threading

import boto3
import pytest

from tests.raydock.client.scripted_model import scripted_model
from tests.raydock.terminal import raydock

KEY = "shell-0123456789abcdef"


@pytest.fixture(scope="module")
def served():
    with scripted_model() as server:
        yield server


@pytest.fixture(autouse=True)
def model(served, monkeypatch):
    monkeypatch.delenv("RAYDOCK_API_KEY", raising=False)
    served.status, served.requests, served.parts = 200, [], [b"{}"]
    return served


def sent(model):
    return [headers["Authorization"] for _, headers, _ in model.requests]


@pytest.mark.parametrize("command", [["invoke"], ["load", "-n1"]])
def test_the_shells_key_is_sent_as_a_bearer_token(model, monkeypatch, command):
    raydock(*command, model.url, "{}")
    monkeypatch.setenv("RAYDOCK_API_KEY", f"\ufeff{KEY}\r\n")
    raydock(*command, model.url, "{}")
    raydock(*command, model.url.replace("//", "//a:b@"), "{}")
    assert sent(model) == [None, f"Bearer {KEY}", "Basic YTpi"]


@pytest.mark.parametrize("key", [f"Bearer {KEY}", f"{KEY}\nX-Other: a", f"{KEY}é"])
def test_a_key_that_is_not_one_word_is_refused_unsent_and_unquoted(model, monkeypatch, key):
    monkeypatch.setenv("RAYDOCK_API_KEY", key)
    shown = raydock("invoke", model.url, "{}")
    assert (shown.status, sent(model), KEY in shown.err) == (1, [], False)


def test_a_401_names_the_variable_and_never_the_key(model, monkeypatch):
    model.status, model.parts = 401, [f"{KEY} is wrong".encode()]
    assert "Put a key in the variable RAYDOCK_API_KEY" in raydock("invoke", model.url, "{}").err
    monkeypatch.setenv("RAYDOCK_API_KEY", KEY)
    shown = raydock("invoke", model.url, "{}")
    assert ("Check RAYDOCK_API_KEY" in shown.err, KEY in shown.err) == (True, False)


def test_a_service_gets_its_secrets_first_key_unless_the_shell_has_one(
    sagemaker, project, model, monkeypatch
):
    file = project / "environments/dev.yaml"
    file.write_text(file.read_text().replace("instances: 2", "instances: 2, api_keys: fleet/keys"))
    shown = raydock("invoke", "fleet", "{}")
    assert "could not read the secret fleet/keys" in shown.err
    assert "RAYDOCK_API_KEY" in shown.err

    boto3.client("secretsmanager").create_secret(Name="fleet/keys", SecretString="# a\none\ntwo")
    raydock("invoke", "fleet", "{}")
    monkeypatch.setenv("RAYDOCK_API_KEY", KEY)
    raydock("invoke", "fleet", "{}")
    assert sent(model) == ["Bearer one", f"Bearer {KEY}"]


def test_a_hang_up_during_a_large_body_suggests_the_key():
    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        shown = raydock("invoke", url, stdin=bytes(30_000_000))
    assert "if the API key is wrong" in shown.err
