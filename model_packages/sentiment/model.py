"""The model alone, with no Ray and no HTTP."""

from typing import Any

import torch
from transformers import pipeline

# Far more than the model's 512 tokens. It would waste time to tokenize the rest of a long text.
MAX_CHARACTERS = 16_384


class SentimentModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.pipeline = pipeline(
            "text-classification",
            model=model_id,
            device="cuda" if gpu else "cpu",
            dtype=torch.float16 if gpu else torch.float32,
            # Padding is expensive on a CPU, so it gets small batches.
            batch_size=64 if gpu else 8,
            truncation=True,
        )
        self.predict(["The first call is slow, so warm the model up before any request."])

    def predict(self, texts: list[str]) -> list[dict[str, Any]]:
        if not texts:
            return []
        # Sorted, so that each batch holds texts of similar length and needs little padding.
        by_length = sorted(texts, key=len)
        results = self.pipeline([text[:MAX_CHARACTERS] for text in by_length])
        predictions = dict(zip(by_length, results, strict=True))
        return [predictions[text] for text in texts]
