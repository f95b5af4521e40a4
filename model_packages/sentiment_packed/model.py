"""The model alone, with no Ray and no HTTP.

On a CPU, DistilBERT runs with sequence packing instead of padding. That calls the model's inner
layers, which are not Transformers' public API: check the scores after you upgrade Transformers.
"""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

# Far more than the model's 512 tokens. It would waste time to tokenize the rest of a long text.
MAX_CHARACTERS = 16_384


class SentimentModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.tokenizer = AutoTokenizer.from_pretrained(model_id)
        self.network = AutoModelForSequenceClassification.from_pretrained(
            model_id, dtype=torch.float16 if gpu else torch.float32
        ).to("cuda" if gpu else "cpu")
        # On a CPU, time grows with the tokens, padding included. On a GPU, with the forward passes.
        self.tokens_per_pass = 16_384 if gpu else 512
        self.packs = not gpu and self.network.config.model_type == "distilbert"
        self.predict(["The first call is slow, so warm the model up before any request."])

    @torch.inference_mode()
    def predict(self, texts: list[str]) -> list[dict[str, Any]]:
        if not texts:
            return []
        beginnings = [text[:MAX_CHARACTERS] for text in texts]
        tokens = self.tokenizer(beginnings, truncation=True)["input_ids"]
        run = self.run_packed if self.packs else self.run_padded
        predictions = {}
        for group in group_by_length([len(row) for row in tokens], self.tokens_per_pass):
            logits = run([tokens[index] for index in group])
            scores, labels = logits.float().softmax(dim=-1).max(dim=-1)
            for index, label, score in zip(group, labels.tolist(), scores.tolist(), strict=True):
                predictions[index] = {"label": self.network.config.id2label[label], "score": score}
        return [predictions[index] for index in range(len(texts))]

    def run_padded(self, rows: list[list[int]]) -> torch.Tensor:
        inputs = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt")
        return self.network(**inputs.to(self.network.device)).logits

    def run_packed(self, rows: list[list[int]]) -> torch.Tensor:
        """Joins the texts into one sequence. The mask lets each attend only to its own tokens."""
        positions = torch.cat([torch.arange(len(row)) for row in rows])
        starts = positions == 0
        owners = starts.cumsum(dim=0)
        states = self.network.distilbert(
            input_ids=torch.tensor([[token for row in rows for token in row]]),
            position_ids=positions[None],
            attention_mask=(owners[:, None] == owners)[None, None],
        ).last_hidden_state
        # DistilBERT's classification head, on the first token of each text.
        return self.network.classifier(self.network.pre_classifier(states[0, starts]).relu())


def group_by_length(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Indices of texts of similar length, in groups of at most `budget` tokens after padding."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > budget:
            yield group
            group = []
        group.append(index)
    yield group
