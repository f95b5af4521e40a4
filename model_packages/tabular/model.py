"""The model alone, with no Ray and no HTTP."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

HERE = Path(__file__).parent
WEIGHTS = "iris_model.pth"
NORMALISATION = "norm_params.json"


def build_network() -> nn.Module:
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3))


class IrisModel:
    def __init__(self) -> None:
        parameters = json.loads((HERE / NORMALISATION).read_bytes())
        self.mean = torch.tensor(parameters["mean"])
        self.std = torch.tensor(parameters["std"])
        self.class_names = parameters["class_names"]
        self.network = build_network().eval()
        self.network.load_state_dict(torch.load(HERE / WEIGHTS, weights_only=True))

    @torch.inference_mode()
    def predict(self, features: list[float]) -> dict[str, Any]:
        logits = self.network((torch.tensor(features) - self.mean) / self.std)
        probabilities = dict(zip(self.class_names, logits.softmax(dim=0).tolist(), strict=True))
        best = self.class_names[logits.argmax()]
        return {
            "prediction": best,
            "confidence": probabilities[best],
            "probabilities": probabilities,
        }
