"""Reading streams and OpenAI's answers, however their bytes are cut."""

import itertools
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock.client.answers.completion import Completion
from raydock.client.answers.events import EventParser
from raydock.client.exchange import RequestError
from raydock.client.terminal import printable
from tests.raydock.client.scripted_model import DONE, delta, event, stream

TEXTS = st.lists(st.text('aé語😀 \n\r\x85\u2028:"\\'), max_size=6)


def read(chunks):
    texts = []
    completion = Completion(texts.append)
    for chunk in chunks:
        completion.feed(chunk)
    completion.close()
    return "".join(texts)


@given(TEXTS, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.booleans(), st.data())
def test_a_stream_gives_the_same_text_wherever_it_is_split_or_joined(texts, end, mark, data):
    sent = b"\xef\xbb\xbf" * mark + b": ping\n\n".join(stream(*texts)).replace(b"\n", end)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(sent)))))
    assert read(sent[a:b] for a, b in itertools.pairwise([0, *cuts, len(sent)])) == "".join(texts)
    assert read(sent[at : at + 1] for at in range(len(sent))) == "".join(texts)


def test_an_event_is_its_data_lines_even_when_a_line_end_comes_apart():
    parser = EventParser()
    chunks = [b"event: a\r\ndata: one\r", b"", b"\ndata:two\r\nid: 1\r\n\r\n", b"data:  last"]
    assert [data for chunk in chunks for data in parser.feed(chunk)] == ["one\ntwo"]
    assert parser.close() == [" last"]


def test_a_stream_cut_anywhere_before_its_finish_is_a_failure():
    first, *rest = stream("Hé", "llo")[:-1]
    rest = b"".join(rest).rstrip()
    for at in range(len(rest)):
        with pytest.raises(RequestError, match="ended before the answer did"):
            read([first, rest[:at]])
    assert read([first, rest]) == "Héllo"


def test_one_choice_that_finished_does_not_hide_another_that_did_not():
    other = event(choices=[{"index": 1, "text": "b", "finish_reason": None}])
    with pytest.raises(RequestError, match="ended before"):
        read([other, delta("stop", content="a")])


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ([event(error={"message": "the engine died", "code": 500})], "the engine died"),
        ([delta(content="a"), event(error="overloaded")], "overloaded"),
        ([event(object="error", message="too long")], "too long"),
        ([delta("abort")], "finish_reason: abort"),
    ],
)
def test_an_error_inside_a_stream_is_a_failure_though_the_stream_ends_well(parts, said):
    with pytest.raises(RequestError, match=said):
        read([*parts, DONE])


@pytest.mark.parametrize(
    "answer",
    [
        b"data: plain words\n\n",
        event(step=1, error=0.25),
        event(choices=["a", "b"]),
        event(choices=[{"text": "a"}], usage=3),
        b'{"error": {"message": "a handler may answer this with 200"}, "choices": 3}',
        b'{"choices": ' + b"[" * 100_000,
        b"\xff\xd8 binary",
    ],
    ids=range(7),
)
def test_an_answer_of_another_kind_is_left_alone(answer):
    assert read([answer]) == ""


def test_no_control_character_is_printable_but_tab_and_line_feed():
    shown = printable("".join(map(chr, range(0x10000))))
    assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cs")} == {"\t", "\n"}
    assert printable("é 語 👩\u200d🔬\r\n\x1b[2J") == "é 語 👩\u200d🔬\n\\x1b[2J"
