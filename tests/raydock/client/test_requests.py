"""What a client decides before a model is involved."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock.client import request as requests
from raydock.client.load import Measurement, tally_by
from tests.raydock.terminal import raydock


@pytest.fixture
def closed():
    """The URL of a port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


@pytest.mark.parametrize(
    ("name", "media_type"),
    [
        ("a.json", "application/json"),
        ("a.JPG", "image/jpeg"),
        ("a.wav", "audio/wav"),
        ("a.flac", "audio/flac"),
        ("a.csv", "text/csv"),
        ("a.json.gz", "application/octet-stream"),
        ("a", "application/json"),
    ],
)
def test_a_files_extension_gives_its_media_type(tmp_path, name, media_type):
    (tmp_path / name).write_bytes(b"\0")
    assert requests.from_argument(str(tmp_path / name)) == requests.Request(b"\0", media_type)


@pytest.mark.slow
@given(st.text(), st.integers(1, 2000), st.booleans())
def test_any_json_is_sent_as_it_was_typed(word, times, escaped):
    text = json.dumps({"text": word * times}, ensure_ascii=escaped)
    assert requests.from_argument(text).body == text.encode()


def test_the_sample_is_not_an_editors_backup_of_it(tmp_path):
    for name in ("sample_request.json~", "sample_request.json.bak", "sample_request.json"):
        (tmp_path / name).touch()
    assert requests.find_sample(tmp_path).name == "sample_request.json"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "there is nothing to send"),
        (["{text: hello}"], "neither a file nor JSON"),
        (["missing.json"], "neither a file nor JSON"),
        (["[" * 100_000], "neither a file nor JSON"),
        (["."], "cannot read ."),
        (["{}", "--route=probe"], "Write /probe."),
        (["{}", "--accept=a\r\nX-Other: b"], "cannot be sent in a header"),
        (["{}"], "`raydock serve` prints it"),
    ],
    ids=range(8),
)
def test_a_request_that_cannot_be_sent_gets_its_remedy(closed, arguments, expected):
    shown = raydock("invoke", closed, *arguments)
    assert shown.status == 1
    assert expected in shown.err


@pytest.mark.parametrize("url", ["http://", "http://[oops/", "http://127.0.0.1:port/"])
def test_a_malformed_url_is_named(url):
    assert f"{url} is not a valid URL" in raydock("invoke", url, "{}", "--route=/a").err


def test_a_body_that_no_endpoint_takes_is_refused(closed, monkeypatch):
    monkeypatch.setattr(requests, "MAX_BODY_BYTES", 10)
    assert "larger than 10 bytes" in raydock("invoke", closed, stdin=bytes(11)).err


def test_load_on_a_dead_server_reports_errors_and_no_latency(closed):
    shown = raydock("load", closed, "{}", "-n7", "--json")
    report = json.loads(shown.out)
    assert shown.status == 1
    assert (report["errors"], report["latency_ms"], report["per_second"]) == (
        {"connection": 7},
        {},
        0,
    )


def test_percentiles_are_by_nearest_rank():
    summary = Measurement(seconds=4, latencies=[n / 1000 for n in range(200, 0, -1)]).summary()
    assert summary["latency_ms"] == pytest.approx({"p50": 100, "p90": 180, "p99": 198, "max": 200})
    assert summary["per_second"] == 50


def test_a_tally_groups_nested_absent_and_unreadable_fields():
    group = tally_by("predictions[0].label")
    answers = [b'{"predictions": [{"label": "up"}]}', b"{}", b"\xff"]
    assert [group(answer) for answer in answers] == ['"up"', "null", "(unreadable)"]


def test_a_malformed_tally_is_refused_before_anything_is_sent(closed):
    assert "not a JMESPath expression" in raydock("load", closed, "{}", "--tally=a[").err
