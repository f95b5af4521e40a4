"""Batching must not change a score. torch is imported late, so that collecting tests is fast."""

import random

import pytest

pytestmark = pytest.mark.slow

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WORDS = "good bad not very film plot loved hated the was but dull fine [CLS] [SEP] [PAD]"


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture(scope="module")
def texts():
    draw = random.Random(0)
    lengths = [0, 600, *draw.choices(range(1, 30), k=30)]
    texts = [" ".join(draw.choices(WORDS.split(), k=length)) for length in lengths]
    return [*texts, texts[2]]


@pytest.fixture(scope="module")
def one_at_a_time(texts):
    from transformers import pipeline

    results = pipeline("sentiment-analysis", model=MODEL, device="cpu")(texts, truncation=True)
    return [{**one, "score": pytest.approx(one["score"], abs=1e-4)} for one in results]


def test_sentiment_scores_a_batch_as_it_would_each_text_alone(texts, one_at_a_time):
    from model_packages.sentiment.model import SentimentModel

    assert SentimentModel(MODEL).predict(texts) == one_at_a_time


def test_sentiment_packed_gives_the_same_scores_packed_or_padded(texts, one_at_a_time):
    from model_packages.sentiment_packed.model import SentimentModel

    model = SentimentModel(MODEL)
    assert model.packs
    assert model.predict(texts) == one_at_a_time
    model.packs = False
    assert model.predict(texts) == one_at_a_time
