"""llm.yaml: a model to serve with OpenAI's API."""

from pathlib import PurePosixPath
from typing import Any

from pydantic import Field, field_validator

from raydock_runtime.llm.settings import LONGEST_THAT_FITS, WEIGHTS_FOLDER, ModelSettings


class LlmSpec(ModelSettings):
    """docs/llm.md describes each key."""

    engine_kwargs: dict[str, Any] = Field({}, validate_default=True)
    stall_timeout: float = Field(120, gt=0, allow_inf_nan=False)

    @field_validator("engine_kwargs")
    @classmethod
    def _fit_the_context(cls, given: dict[str, Any]) -> dict[str, Any]:
        """vLLM's own default, the model's whole context, fails to start on most GPUs."""
        return {"max_model_len": LONGEST_THAT_FITS, **given}


def served_name(written: str) -> str:
    """What requests call a model or adapter: its name as written, or its entry in `weights`."""
    return PurePosixPath(written).name if WEIGHTS_FOLDER.match(written) else written
