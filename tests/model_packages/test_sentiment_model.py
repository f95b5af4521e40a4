import random

import pytest
from transformers import pipeline

from model_packages.sentiment.model import SentimentModel

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WORDS = "good bad not very film plot loved hated the was but dull fine [CLS] [SEP] [PAD]"


def test_packed_and_padded_batches_score_each_text_as_a_plain_pipeline_does(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    draw = random.Random(0)
    lengths = [0, 600, *draw.choices(range(1, 30), k=30)]
    texts = [" ".join(draw.choices(WORDS.split(), k=length)) for length in lengths]
    alone = pipeline("sentiment-analysis", model=MODEL, device="cpu")(texts, truncation=True)
    expected = [{**one, "score": pytest.approx(one["score"], abs=1e-4)} for one in alone]

    model = SentimentModel(MODEL)
    assert model.packs
    assert model.predict(texts) == expected
    model.packs = False
    assert model.predict(texts) == expected
