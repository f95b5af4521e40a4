"""Runs inside an image, uses what the image promises, and prints the results as JSON."""

import ctypes
import importlib
import importlib.util
import json
import subprocess
import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
import soundfile
import torch
import torchaudio
import torchvision
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

PROMISED = (
    *("ray.serve", "torch", "torchvision", "torchaudio", "torchcodec", "transformers", "PIL.Image"),
    *("cv2", "soundfile", "sklearn", "numpy", "pandas", "boto3", "httpx", "fastapi", "yaml"),
    # These sit next to what the image drops.
    *("numpy.testing", "pandas.testing", "torch._dynamo", "transformers.pipelines"),
)
warnings.simplefilter("ignore")


def audio():
    """A second of 440 Hz, through FFmpeg's encoder and back through torchaudio."""
    soundfile.write("/tmp/a.wav", np.sin(np.arange(16000) * 2 * np.pi * 440 / 16000) / 2, 16000)
    subprocess.run(["ffmpeg", "-v", "error", "-i", "/tmp/a.wav", "/tmp/a.mp3"], check=True)
    samples, rate = torchaudio.load("/tmp/a.mp3", backend="ffmpeg")
    pitch = int(torch.fft.rfft(samples[0]).abs().argmax()) * rate / samples.shape[1]
    aligned, _ = torchaudio.functional.forced_align(
        torch.eye(3).log_softmax(1)[None], torch.tensor([[1, 2]])
    )
    return {"rate": rate, "pitch": pitch, "aligned": aligned[0].tolist()}


def vision():
    jpeg = cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1]
    picture = torchvision.io.decode_image(torch.from_numpy(jpeg))
    return list(torchvision.models.resnet18().eval()(picture[None].float()).shape)


def without_bytecode():
    files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    sources = [Path(file) for file in files if file.endswith(".py") and file.startswith("/opt/")]
    return [str(source) for source in sources if not compiled(source)]


def compiled(source):
    cache = Path(importlib.util.cache_from_source(source))
    stamp = int(source.stat().st_mtime).to_bytes(4, "little")
    return cache.exists() and cache.read_bytes()[8:12] == stamp


iris = load_iris(return_X_y=True)
importlib.import_module("raydock_runtime.contract")
results = {
    "python": list(sys.version_info[:2]),
    "imported": [importlib.import_module(name).__name__ for name in PROMISED],
    "torch": torch.__version__,
    "cuda": torch.version.cuda,
    "audio": audio(),
    "avcodec": ctypes.CDLL("libavcodec.so.62").avcodec_version() >> 16,
    "vision": vision(),
    "iris": LogisticRegression(max_iter=500).fit(*iris).score(*iris),
    "determinants": [np.linalg.det(np.eye(3) * 2), torch.linalg.det(torch.eye(3) * 2).item()],
    "cuda_libraries": [path.name for path in Path("/opt").rglob("libcu[bdf]*.so*")],
    "without_bytecode": without_bytecode(),
}
print(json.dumps(results))
