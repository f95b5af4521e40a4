"""The model alone, with no Ray and no HTTP."""

import torch
from transformers import AutoModel, AutoTokenizer

MAX_TOKENS = 256
# Far past MAX_TOKENS. Tokenising the rest of a long text would be wasted.
MAX_CHARACTERS = 8_192


class EmbeddingModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.tokenizer = AutoTokenizer.from_pretrained(model_id)
        self.network = AutoModel.from_pretrained(
            model_id, dtype=torch.float16 if gpu else torch.float32
        ).to("cuda" if gpu else "cpu")
        self.embed(["The first call is slow, so make it before any client does."])

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> list[list[float]]:
        inputs = self.tokenizer(
            [text[:MAX_CHARACTERS] for text in texts],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        ).to(self.network.device)
        states = self.network(**inputs).last_hidden_state.float()
        # Leaving the padding out keeps an answer the same whatever shared its batch.
        summed = (states * inputs["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return torch.nn.functional.normalize(summed).tolist()
