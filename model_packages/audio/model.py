"""The model alone, with no Ray and no HTTP."""

import numpy as np
import torch
from recordings import RATE
from transformers import AutoModelForCTC, AutoProcessor

# The first layer of the network reads 25 ms at a time.
MIN_SAMPLES = 400


class SpeechModel:
    def __init__(self, model_id: str) -> None:
        gpu = torch.cuda.is_available()
        self.processor = AutoProcessor.from_pretrained(model_id)
        self.network = AutoModelForCTC.from_pretrained(
            model_id, dtype=torch.float16 if gpu else torch.float32
        ).to("cuda" if gpu else "cpu")
        # The first call is slow, so warm the model up before any request.
        self.predict(np.zeros(RATE, dtype=np.float32))

    @torch.inference_mode()
    def predict(self, samples: np.ndarray) -> list[int]:
        """The most likely token for every 20 ms of 16 kHz mono audio."""
        if len(samples) < MIN_SAMPLES:
            return []
        values = self.processor(samples, sampling_rate=RATE, return_tensors="pt").input_values
        logits = self.network(values.to(self.network.device, self.network.dtype)).logits
        return logits[0].argmax(dim=-1).tolist()

    def decode(self, tokens: list[int]) -> str:
        return " ".join(self.processor.decode(tokens).split()) if tokens else ""
