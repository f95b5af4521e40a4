"""What turns conversations into answers. Each engine's libraries load only if it is chosen."""

import pkgutil
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from raydock_runtime.batch.prompts import Conversation
from raydock_runtime.batch.spec import JobSpec

_ENGINES = {
    "vllm": "vllm_engine:VllmEngine",
    "transformers": "transformers_engine:TransformersEngine",
    "http": "http_engine:HttpEngine",
}


class Answer(NamedTuple):
    text: str | None = None
    error: str | None = None
    prompt_tokens: int = 0
    generated_tokens: int = 0


class BatchEngine(ABC):
    """Made on the driver, then copied to each replica, which loads it."""

    # Whether it gains from holding more rows than batch_size at once.
    continuous = True
    # What to change when it runs out of memory, dies or stalls.
    remedy = ""

    def __init__(self, spec: JobSpec) -> None:
        self.spec = spec

    def actor_options(self, cpus: float, gpus: float) -> dict[str, Any]:
        """Arguments for `map_batches`, given a replica's share of its node. Ray is running."""
        return {"num_cpus": cpus}

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    async def generate(self, conversations: list[Conversation]) -> list[Answer]:
        """One answer for each. An exception means that the engine, and not a row, has failed."""


def make_engine(spec: JobSpec) -> BatchEngine:
    engine: BatchEngine = pkgutil.resolve_name(f"{__name__}.{_ENGINES[spec.engine]}")(spec)
    return engine
