"""The model alone, with no Ray and no HTTP."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import get_model, get_model_weights


class ImageModel:
    """Any torchvision ImageNet classifier, with its default weights unless you give others."""

    def __init__(self, name: str, weights: str | None = None) -> None:
        imagenet = get_model_weights(name).DEFAULT
        self.class_names = imagenet.meta["categories"]
        self.transform = imagenet.transforms()
        self.side = self.transform.resize_size[0]

        network = get_model(name, weights=None if weights else imagenet)
        if weights:
            network.load_state_dict(read_weights(weights))
        gpu = torch.cuda.is_available()
        self.device, self.dtype = ("cuda", torch.float16) if gpu else ("cpu", torch.float32)
        self.network = network.to(self.device, self.dtype).eval()
        # The first call is slow, so warm the model up before any request.
        self.predict([Image.new("RGB", (self.side, self.side))])

    @torch.inference_mode()
    def predict(self, photos: list[Image.Image]) -> list[list[dict[str, Any]]]:
        batch = torch.stack([self.transform(photo) for photo in photos])
        top = self.network(batch.to(self.device, self.dtype)).float().softmax(dim=1).topk(5)
        return [
            [
                {"class_id": id_, "class_name": self.class_names[id_], "probability": probability}
                for id_, probability in zip(ids, probabilities, strict=True)
            ]
            for ids, probabilities in zip(top.indices.tolist(), top.values.tolist(), strict=True)
        ]


def read_weights(source: str) -> dict[str, torch.Tensor]:
    """From a .safetensors file in this package, or else from a repository on the Hub."""
    if source.endswith(".safetensors"):
        return load_file(Path(__file__).parent / source)
    return load_file(hf_hub_download(source, "model.safetensors"))
