import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from raydock_runtime.documents.document import read_document
from raydock_runtime.findings import RaydockError


@pytest.fixture
def read(write):
    return lambda text: read_document(write({"file.yaml": text}) / "file.yaml")


def test_each_key_and_item_knows_its_line(read):
    document = read("base: &base\n  size: 1\nitems:\n  - a\n  - <<: *base\n    name: b\n")
    assert document.line(("items", 1, "name")) == 6
    assert document.line(("items", 1, "size")) == 2
    assert document.line(("items", 0, "absent")) == 4


def test_a_scalar_keeps_the_text_that_was_typed(read):
    document = read("version: 1.10")
    assert (document.data["version"], document.text(("version",))) == (1.1, "1.10")


def test_a_repeated_key_names_both_lines(read):
    [finding] = read("a: 1\nb: 2\na: 3").findings
    assert finding.line == 3
    assert "line 1" in finding.message


def test_curly_quotes_are_named_except_inside_real_quotes_or_a_block(read):
    [finding] = read("a: 1\nb: \u201ctext\u201d").findings
    assert (finding.line, "curly quote" in finding.message) == (2, True)
    assert read("a: '\u201cx\u201d'\nb: |\n  \u201cquoted\u201d\n  \u2022 item\n").findings == ()


LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(LAUGHS, "over 100,000 values", id="aliases"),
        pytest.param("a: &a [*a]", "nested over 64", id="cycle"),
        pytest.param("a: " + "[" * 5000, "nested over 64", id="deep"),
        pytest.param("a: " + "x" * 2**20, "over 1 MiB", id="large"),
        pytest.param("a: !!python/object/apply:os.getcwd []", "constructor", id="python tag"),
        pytest.param("a: 2024-13-45", "bad value", id="date"),
        pytest.param("- a", "not a YAML mapping", id="list"),
    ],
)
def test_a_file_past_a_limit_or_of_the_wrong_kind_is_refused(read, text, words):
    with pytest.raises(RaydockError, match=words):
        read(text)


PIECES = ["a", ": ", ":", "\n", "  ", "- ", "[", "]", "{", "}", "&x ", "*x", "<<", "? ", '"', "\t"]
TAGS = ["!!int ", "!!bool ", "!!set ", "!!timestamp ", "!!binary ", "!!float ", "---\n", "\\U"]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES + TAGS), max_size=8).map("".join))
def test_any_text_gives_a_mapping_or_a_refusal(read, text):
    with contextlib.suppress(RaydockError):
        assert isinstance(read(f"key: {text}".encode()).data, dict)
