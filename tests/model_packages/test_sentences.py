import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_packages.entities.sentences import split_sentences


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("It rained. Did it? Yes!", ["It rained.", "Did it?", "Yes!"]),
        ("Dr. J. K. Rao met Mrs. Li in St. Louis.", ["Dr. J. K. Rao met Mrs. Li in St. Louis."]),
        ("The U.S. Navy paid 3.5 million.", ["The U.S. Navy paid 3.5 million."]),
        ("A title\r\n\r\nNew\r\nYork is large.", ["A title", "New\r\nYork is large."]),
    ],
)
def test_a_text_is_cut_between_sentences_and_never_inside_a_name(text, sentences):
    assert [piece.strip() for _, piece in split_sentences(text)] == sentences


@given(st.text(alphabet="aB.!? \r\n😀"))
def test_every_word_is_in_one_sentence_at_its_own_offset(text):
    sentences = split_sentences(text)
    assert all(text.startswith(piece, start) for start, piece in sentences)
    assert [word for _, piece in sentences for word in piece.split()] == text.split()
