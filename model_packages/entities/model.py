"""The model alone, with no Ray and no HTTP."""

from typing import Any

import torch
from transformers import pipeline


class EntityModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.pipeline = pipeline(
            "token-classification",
            model=model_id,
            device="cuda" if gpu else "cpu",
            dtype=torch.float16 if gpu else torch.float32,
            # Padding is expensive on a CPU, so it gets small batches.
            batch_size=16 if gpu else 4,
            # Labels whole words, never subword tokens.
            aggregation_strategy="first",
            # Reads a sentence longer than the model's maximum length in overlapping parts.
            stride=64,
        )
        self.tag(["The first call is slow, so warm the model up before any request."])

    def tag(self, sentences: list[str]) -> list[list[dict[str, Any]]]:
        by_length = sorted(set(sentences), key=len)
        found = dict(zip(by_length, self.pipeline(by_length), strict=True))
        return [[describe(span, sentence) for span in found[sentence]] for sentence in sentences]


def describe(span: dict[str, Any], sentence: str) -> dict[str, Any]:
    # Plain Python values, so that the caller needs no NumPy to read them.
    start, end = int(span["start"]), int(span["end"])
    return {
        "text": sentence[start:end],
        "label": span["entity_group"],
        "score": float(span["score"]),
        "start": start,
        "end": end,
    }
