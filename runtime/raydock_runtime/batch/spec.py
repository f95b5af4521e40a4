"""job.yaml: what to ask of which model."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, model_validator

from raydock_runtime.batch.options import EngineName
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, read_document
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.documents.validation import validate
from raydock_runtime.findings import RaydockError
from raydock_runtime.llm.settings import LONGEST_THAT_FITS, ModelSettings, NonEmpty

JOB_FILE = "job.yaml"

ColumnType = Literal["string", "int64", "float64", "bool"]


def _function_reference(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError(f"{text!r} does not name a function. Write it as module:function.")
    return text


FunctionReference = Annotated[str, AfterValidator(_function_reference)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Sampling(BaseModel):
    """vLLM's names, which are OpenAI's where both have one. Unset means the engine's default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Always sent, because vLLM's own default is 16.
    max_tokens: Count = 512
    min_tokens: int | None = Field(None, ge=0)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)
    stop: list[NonEmpty] | NonEmpty | None = None
    seed: int | None = None
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    stop_token_ids: list[int] | None = None
    bad_words: list[NonEmpty] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    structured_outputs: dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None

    def given(self) -> dict[str, Any]:
        given = self.model_dump(exclude_none=True)
        return given | {"stop": [self.stop]} if isinstance(self.stop, str) else given


_UNSUPPORTED: dict[EngineName, set[str]] = {
    "vllm": {"response_format"},
    "http": set(),
    "transformers": set(Sampling.model_fields)
    - {"max_tokens", "min_tokens", "temperature", "top_p", "top_k", "min_p", "stop", "seed"}
    - {"repetition_penalty"},
}


class PlacementGroup(BaseModel):
    """Ray's placement group for one vLLM replica."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    bundles: list[dict[str, float]] | None = None
    bundle_per_worker: dict[str, float] | None = None
    strategy: Literal["PACK", "STRICT_PACK", "SPREAD", "STRICT_SPREAD"] | None = None


class JobSpec(ModelSettings):
    """docs/batch.md describes each key."""

    engine: EngineName = "vllm"
    accelerator_type: NonEmpty | None = None
    placement_group_config: PlacementGroup | None = None
    url: HttpUrl | None = None
    api_key_env: NonEmpty | None = None
    retries: int = Field(4, ge=0, le=20)
    request_timeout: Seconds = 300

    system: NonEmpty | None = None
    prompt: NonEmpty | None = None
    preprocess: FunctionReference | None = None
    postprocess: FunctionReference | None = None
    sampling_params: Sampling = Sampling()
    output_column: NonEmpty = "generated_text"
    error_column: NonEmpty = "error"
    extra_columns: dict[NonEmpty, ColumnType] = Field({})

    batch_size: Count = 16
    concurrency: Count | None = None
    max_unsaved_rows: Count | None = None
    max_error_rate: float | None = Field(None, ge=0, le=1)
    startup_timeout: Seconds = 3600
    stall_timeout: Seconds = 1800

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.prompt is None) == (self.preprocess is None):
            raise ValueError(
                "a job needs either prompt or preprocess. "
                'Give one of them, such as prompt: "Summarise: {article}".'
            )
        if self.extra_columns and not self.postprocess:
            raise ValueError("nothing fills extra_columns. Add postprocess: module:function.")
        if len(set(self.added_columns)) < len(self.added_columns):
            raise ValueError("two of the added columns share a name. Rename one.")
        return self

    @model_validator(mode="after")
    def _suit_the_engine(self) -> Self:
        if self.engine == "http" and not self.url:
            raise ValueError("the http engine has no url. Add the chat completions URL as url.")
        if self.url and self.url.password:
            raise ValueError("url holds a password. Name a variable in api_key_env instead.")
        if self.lora and self.engine != "vllm":
            raise ValueError(f"the {self.engine} engine cannot load lora. Use engine: vllm.")
        if unsupported := _UNSUPPORTED[self.engine] & self.sampling_params.given().keys():
            raise ValueError(
                f"the {self.engine} engine has no sampling parameter {min(unsupported)}. "
                "Remove it, or use another engine."
            )
        window = self.engine_kwargs.get("max_model_len", 2**63)
        if window < 0 and self.engine != "vllm":
            raise ValueError(
                f"the {self.engine} engine cannot choose max_model_len. Give a number."
            )
        if 0 < window <= self.sampling_params.max_tokens:
            raise ValueError(
                f"max_tokens ({self.sampling_params.max_tokens}) leaves no room for a prompt "
                "within max_model_len. Lower it under sampling_params, or raise max_model_len."
            )
        return self

    @property
    def added_columns(self) -> list[str]:
        return [self.output_column, *self.extra_columns, self.error_column]

    @property
    def gpus_per_replica(self) -> float:
        """The GPUs without which a replica cannot start."""
        if self.engine != "vllm":
            return 0
        placement = self.placement_group_config or PlacementGroup()
        if placement.bundles:
            return sum(bundle.get("GPU", 0) for bundle in placement.bundles)
        return float(self.gpus * (placement.bundle_per_worker or {"GPU": 1}).get("GPU", 0))


def read_job_file(package: Path) -> Document:
    if not package.is_dir():
        remedy = f"Name the folder that holds {JOB_FILE}."
        raise RaydockError(f"{package} is not a folder", remedy, code=Code.MISSING_PACKAGE)
    if not (package / JOB_FILE).exists():
        near = nearest(JOB_FILE, (path.name for path in package.iterdir()))
        remedy = f"Rename {near}." if near else "Add one that gives model and prompt."
        raise RaydockError(f"{package} holds no {JOB_FILE}", remedy, code=Code.MISSING_CONFIG)
    return read_document(package / JOB_FILE)


def parse_spec(document: Document, engine: str | None = None, model: str | None = None) -> JobSpec:
    """The job, with the command line's overrides. Raises every mistake in it at once."""
    data = {key: value for key, value in document.data.items() if value is not None}
    if isinstance(data.get("prompt"), dict):
        message, remedy = "YAML reads { as a mapping", 'Put it in quotes: prompt: "{article}".'
        raise RaydockError.of([document.finding(Code.INVALID_VALUE, ["prompt"], message, remedy)])
    if engine and engine != data.get("engine", "vllm"):
        data = _for_engine(data, engine)
    spec, findings = validate(document, JobSpec, data | ({"model": model} if model else {}))
    errors = [f for f in (*document.findings, *findings) if f.severity == "error"]
    if errors or spec is None:
        raise RaydockError.of(replace(error, tolerated=False) for error in errors)
    return spec


def _for_engine(data: Mapping[str, Any], engine: str) -> dict[str, Any]:
    """One engine's arguments and hardware mean nothing to another, the model's window apart."""
    own = ("accelerator_type", "placement_group_config", "concurrency")
    given = data.get("engine_kwargs")
    window = given.get("max_model_len") if isinstance(given, dict) else None
    chosen = window not in (None, "auto", LONGEST_THAT_FITS)
    return {key: value for key, value in data.items() if key not in own} | {
        "engine": engine,
        "engine_kwargs": {"max_model_len": window} if chosen else {},
    }


def with_local_paths(spec: JobSpec, package: Path) -> JobSpec:
    """A server's name for its model is never a folder here."""
    return spec if spec.engine == "http" else spec.with_local_paths(package, os.environ)
