"""The model alone, with no Ray and no HTTP."""

import torch
from transformers import AutoModel, AutoTokenizer

MAX_TOKENS = 256
# Far more than MAX_TOKENS. It would waste time to tokenize the rest of a long text.
MAX_CHARACTERS = 8_192


class EmbeddingModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.tokenizer = AutoTokenizer.from_pretrained(model_id)
        self.network = AutoModel.from_pretrained(
            model_id, dtype=torch.float16 if gpu else torch.float32
        ).to("cuda" if gpu else "cpu")
        self.embed(["The first call is slow, so warm the model up before any request."])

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
        # Padding is masked out, so an embedding does not depend on the other texts in its batch.
        summed = (states * inputs["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return torch.nn.functional.normalize(summed).tolist()
