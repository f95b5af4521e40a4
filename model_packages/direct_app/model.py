"""The model alone, with no Ray and no HTTP."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

WEIGHTS = Path(__file__).parent / "digits_model.pth"


def build_network() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.BatchNorm2d(1),
        nn.Conv2d(1, 16, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )


class DigitModel:
    def __init__(self, use_gpu: bool) -> None:
        self.device = "cuda" if use_gpu and torch.cuda.is_available() else "cpu"
        self.network = build_network().to(self.device).eval()
        self.network.load_state_dict(torch.load(WEIGHTS, weights_only=True))
        # The first call is slow, so warm the model up before any request.
        self.predict([[0.0] * 64])

    @torch.inference_mode()
    def predict(self, drawings: list[list[float]]) -> list[dict[str, Any]]:
        logits = self.network(torch.tensor(drawings, device=self.device))
        confidences, digits = logits.softmax(dim=1).max(dim=1)
        return [
            {"digit": digit, "confidence": confidence}
            for digit, confidence in zip(digits.tolist(), confidences.tolist(), strict=True)
        ]
