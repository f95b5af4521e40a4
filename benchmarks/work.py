"""The inputs that every server gets, and the model with no server."""

import random
import runpy
import time
from pathlib import Path
from typing import Any

PACKAGES = Path(__file__).parent.parent / "model_packages"
CONNECTIONS = 32

_CLAUSES = (
    "the acting was superb",
    "the plot made no sense at all",
    "I would gladly watch it again",
    "the music drowned every line",
    "my children loved the ending",
    "it dragged on for far too long",
    "the scenery is beautiful",
    "the jokes fell flat",
)
_ARTICLE = (
    "Marta Ruiz left Lisbon on Monday. She joins Siemens in Munich next month. "
    "Her colleague Kenji Sato stays in Osaka. Both studied at Oxford University."
)


def sentences(count: int = 256) -> list[str]:
    """From 4 to about 40 words, most of them short, as reviews are."""
    draw = random.Random(0)
    lengths = draw.choices([1, 2, 3, 4, 6], weights=[8, 6, 3, 2, 1], k=count)
    return [", and ".join(draw.sample(_CLAUSES, length)).capitalize() + "." for length in lengths]


def articles() -> list[str]:
    return [_ARTICLE]


def load_sentiment_model() -> Any:
    model = runpy.run_path(str(PACKAGES / "sentiment_packed" / "model.py"))["SentimentModel"]
    return model("distilbert/distilbert-base-uncased-finetuned-sst-2-english")


def in_process_rate(seconds: float) -> float:
    """Sentences a second, in batches as large as the connections could make them."""
    model, texts = load_sentiment_model(), sentences()
    began, done = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        start = done % len(texts)
        done += len(model.predict(texts[start : start + CONNECTIONS]))
    return done / (time.monotonic() - began)
