"""Which files of a Hub repository are taken. Many hold the same weights in several formats."""

import hashlib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

# Raise it when the same repository would give other files.
_VERSION = 1
_PYTORCH = ("pytorch_model*.bin", "pytorch_model.bin.index*.json")
_EXPORTS = (
    *("tf_model*.h5*", "flax_model*.msgpack*", "rust_model.ot"),
    *("*.onnx", "*.onnx_data", "*.tflite", "*.gguf"),
)
_EXPORT_FOLDERS = ("original", "onnx", "openvino", "coreml", "metal", "runs")


def choose(paths: Iterable[str], patterns: Sequence[str] = ()) -> list[str]:
    """Those that match `patterns`. With none: safetensors, or else PyTorch's, or else all."""
    if patterns:
        return [path for path in paths if _matches(path, patterns)]
    files = [file for file in map(PurePosixPath, paths) if not str(file).startswith(".")]
    safe = {file for file in files if file.suffix == ".safetensors"}
    # Mistral's repositories hold a second copy under this name.
    usual = {file.parent for file in safe if not file.name.startswith("consolidated")}
    native = usual | {file.parent for file in files if _matches(file.name, _PYTORCH)}

    def is_duplicate(file: PurePosixPath) -> bool:
        if file.parent in usual and _matches(file.name, (*_PYTORCH, "consolidated*")):
            return True
        if file.suffix in (".bin", ".pt", ".pth", ".ckpt"):
            return file.with_suffix(".safetensors") in safe or is_export(file)
        return is_export(file)

    def is_export(file: PurePosixPath) -> bool:
        in_folder = PurePosixPath() in native and file.parts[0] in _EXPORT_FOLDERS
        return in_folder or (file.parent in native and _matches(file.name, _EXPORTS))

    return [str(file) for file in files if not is_duplicate(file)]


def is_content(name: str) -> bool:
    """Whether an object under an S3 folder is one of its files.

    S3's console makes an empty object for each folder, and `hf download` leaves a .cache.
    """
    return not (name.startswith(".cache/") or {"", ".", ".."} & set(name.split("/")))


def folder_name(source: str, patterns: Sequence[str] = ()) -> str:
    """org/name/COMMIT-DIGEST: a name that changes whenever the chosen files could."""
    digest = hashlib.sha256(repr((_VERSION, sorted(patterns))).encode()).hexdigest()
    return f"{source.removeprefix('hf://').replace('@', '/')}-{digest[:8]}"


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
