"""A language model and its engine's settings, as llm.yaml and job.yaml both spell them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import RaydockError

NonEmpty = Annotated[str, Field(min_length=1)]

# vLLM's max_model_len for the longest context that fits.
LONGEST_THAT_FITS = -1
WEIGHTS_FOLDER = re.compile(rf"\$(?:{contract.WEIGHTS}\b|\{{{contract.WEIGHTS}\}})")

_SIZES = ("tensor_parallel_size", "pipeline_parallel_size", "max_model_len")
_THOUSANDS = {"k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}


class ModelSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: NonEmpty
    engine_kwargs: dict[str, Any] = {}
    lora: NonEmpty | None = None
    chat_template_kwargs: dict[str, Any] = {}

    @field_validator("engine_kwargs")
    @classmethod
    def _spelt_one_way(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Takes what `vllm serve` takes too: dashes in a name, and 8k or auto for a length."""
        kwargs = {key.removeprefix("--").replace("-", "_"): value for key, value in given.items()}
        if len(kwargs) < len(given):
            raise ValueError("a setting is here twice, once with dashes. Remove one.")
        if "max_model_len" in kwargs:
            kwargs["max_model_len"] = _length(kwargs["max_model_len"])
        for key in _SIZES:
            value = kwargs.get(key, 1)
            automatic = key == "max_model_len" and value == LONGEST_THAT_FITS
            if type(value) is not int or (value < 1 and not automatic):
                raise ValueError(f"{key} cannot be {value!r}. Give a whole number above 0.")
        return kwargs

    @property
    def tensor_parallel_size(self) -> int:
        return int(self.engine_kwargs.get("tensor_parallel_size", 1))

    @property
    def pipeline_parallel_size(self) -> int:
        return int(self.engine_kwargs.get("pipeline_parallel_size", 1))

    @property
    def gpus(self) -> int:
        """The GPUs that one engine spans."""
        return self.tensor_parallel_size * self.pipeline_parallel_size

    @property
    def vllm_kwargs(self) -> dict[str, Any]:
        return {"enable_lora": bool(self.lora), **self.engine_kwargs}

    def with_local_paths(self, package: Path, environ: Mapping[str, str]) -> Self:
        """With `model` and `lora` absolute where they name folders, as engines start elsewhere."""
        names = {"model": self.model, "lora": self.lora}
        found = {key: locate(name, package, environ) for key, name in names.items() if name}
        return self.model_copy(update=found)


def locate(name: str, package: Path, environ: Mapping[str, str]) -> str:
    """The folder that `name` means, if it means one. Otherwise it is a name on the Hub."""
    if WEIGHTS_FOLDER.match(name):
        if not environ.get(contract.WEIGHTS):
            raise RaydockError(
                f"{name} needs {contract.WEIGHTS}, which is not set",
                "List the model under the service's `weights`, or set the variable to a folder.",
                code=Code.INVALID_VALUE,
            )
        return WEIGHTS_FOLDER.sub(lambda _: environ[contract.WEIGHTS], name, count=1)
    folders = (package / name, Path(name))
    return next((str(folder.resolve()) for folder in folders if folder.is_dir()), name)


def _length(value: object) -> object:
    if value == "auto":
        return LONGEST_THAT_FITS
    if isinstance(value, str) and (short := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([kKmM])", value)):
        return int(float(short[1]) * _THOUSANDS[short[2]])
    return value
