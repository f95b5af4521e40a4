"""A model's settings, with the place in a file where they were written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, Location
from raydock_runtime.findings import Finding, Severity
from raydock_runtime.llm.settings import ModelSettings

GPU_SETTING = "tensor_parallel_size"


@dataclass(frozen=True)
class DeclaredModel:
    settings: ModelSettings
    document: Document
    # The mapping that holds `engine_kwargs`, and the key that names the model.
    at: Location = ()
    model_at: Location = ("model",)
    # The GPU that each of its workers reserves: a fraction, or none on a CPU.
    worker_gpus: float = 1
    # Variables that only its engine gets.
    variables: Mapping[str, Any] = field(default_factory=dict)

    def finding(
        self,
        code: Code,
        keys: Sequence[Any],
        message: str,
        remedy: str = "",
        *,
        severity: Severity = "error",
    ) -> Finding:
        """At `keys`, such as ("engine_kwargs", "dtype"), or at the model if they are not there."""
        return self.document.finding(code, self._place(keys), message, remedy, severity=severity)

    @property
    def gpu_line(self) -> int | None:
        return self.document.line(self._place(("engine_kwargs", GPU_SETTING)))

    def _place(self, keys: Sequence[Any]) -> Location:
        place = (*self.at, *keys)
        if len(keys) == 2 and self.document.line(place) == self.document.line(place[:-1]):
            dashed = (*place[:-1], str(keys[-1]).replace("_", "-"))
            place = dashed if self.document.text(dashed) is not None else place
        unwritten = self.document.line(place) == self.document.line(self.at)
        return self.model_at if unwritten or tuple(keys) == ("model",) else place
