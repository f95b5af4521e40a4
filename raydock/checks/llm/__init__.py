"""A language model against the GPUs that it will get."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from raydock import catalog
from raydock.bundle.contents import IGNORE_FILE
from raydock.catalog.gpus import CAPABILITIES, gpu_of
from raydock.checks.llm import verdicts
from raydock.checks.llm.site import Site, machines
from raydock.checks.llm.sources import HubReader, checkpoint_of, unlisted_weights, unshipped_file
from raydock.checks.llm.verdicts import Statement
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, Severity
from raydock_runtime.llm.declared import DeclaredModel
from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Weights
from raydock_runtime.llm.sizing.conflicts import Conflict, gpu_conflicts, model_conflicts
from raydock_runtime.llm.sizing.memory import SHORTEST_CONTEXT, Sizing
from raydock_runtime.llm.sizing.options import EngineOptions
from raydock_runtime.llm.sizing.remedies import first_machine, remedies
from raydock_runtime.llm.sizing.shape import Shape, shape_of

_ANY_LENGTH = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
_PLUGINS = ("bitsandbytes", "gguf")


@dataclass(frozen=True)
class ModelCheck:
    model: DeclaredModel
    # The package's folder.
    root: Path
    site: Site | None
    hub: HubReader | None
    # Below 1 where engines share a GPU.
    gpu_share: float = 1
    # No remedy is a context shorter than this.
    shortest: int = SHORTEST_CONTEXT

    def findings(self) -> Iterator[Finding]:
        site = self.site
        unlisted = list(self._unlisted(site)) if site else []
        yield from unlisted
        for said in () if unlisted else self._statements():
            lenient = site and not site.own_image and said.severity == "error"
            severity: Severity = "warning" if lenient else said.severity
            keys = ("engine_kwargs", said.key) if said.key else ("model",)
            message = f"{site.name}: {said.message}" if site else said.message
            yield self.model.finding(said.code, keys, message, said.remedy, severity=severity)

    @property
    def _name(self) -> str:
        return self.model.settings.model

    def _unlisted(self, site: Site) -> Iterator[Finding]:
        for key, name in (("model", self._name), ("lora", self.model.settings.lora)):
            if name and (words := unlisted_weights(name, site)):
                yield self.model.finding(Code.UNKNOWN_WEIGHTS, (key,), *words)

    def _statements(self) -> Iterator[Statement]:
        # Not an error: without the folder, its name may be one on the Hub.
        if file := unshipped_file(self._name, self.root):
            message = f"the archive leaves out {file}, which is part of the model"
            remedy = f"Take it out of {IGNORE_FILE}."
            yield Statement("warning", Code.NEEDED_FILE_IGNORED, message, remedy)
        try:
            options = EngineOptions.model_validate(self.model.settings.engine_kwargs)
        except ValidationError as error:
            for fault in error.errors():
                key = str(fault["loc"][0])
                message = f"{key} cannot be {fault['input']!r:.80}"
                remedy = f"{fault['msg'].replace('Input', 'It')}."
                yield Statement("error", Code.INVALID_VALUE, message, remedy, key)
            return
        shape = weights = None
        try:
            found = checkpoint_of(self._name, options.revision, self.root, self.site, self.hub)
            if found:
                shape, weights = shape_of(found, options.hf_overrides), found.weights
        except CannotTellError as error:
            yield self._unsized(error)
        conflicts = [self._refusal(conflict) for conflict in self._conflicts(options, shape)]
        conflicts += self._sharing(options)
        yield from conflicts
        if shape and weights and not conflicts:
            yield from self._sizes(shape, weights, options)

    def _conflicts(self, options: EngineOptions, shape: Shape | None) -> Iterator[Conflict]:
        variables = {**(self.site.variables if self.site else {}), **self.model.variables}
        any_length = str(variables.get(_ANY_LENGTH)).lower() in ("1", "true")
        for conflict in model_conflicts(options, shape) if shape else ():
            if not (any_length and conflict.code == Code.CONTEXT_TOO_LONG):
                yield conflict
        for instance in self.site.instances if self.site else ():
            gpu = instance.accelerator_type or ""
            if gpu in CAPABILITIES:
                name = f"{gpu} of {instance.name}"
                yield from gpu_conflicts(options, shape, name, CAPABILITIES[gpu])

    def _sharing(self, options: EngineOptions) -> Iterator[Statement]:
        taken = options.gpu_memory_utilization
        if self.site and self.site.instances and (taken or 1) > self.gpu_share:
            yield Statement(
                "warning" if taken else "error",
                Code.GPU_SHARED,
                f"engines share a GPU, but this one takes {taken or 'all'} of its memory",
                f"Set gpu_memory_utilization to {int(self.gpu_share * 100) / 100} or less.",
                "gpu_memory_utilization",
            )

    def _sizes(self, shape: Shape, weights: Weights, options: EngineOptions) -> Iterator[Statement]:
        sizing = Sizing(shape, weights, options, machines()[0].gpu)
        if (method := shape.quantization or options.quantization) in _PLUGINS:
            message = f"{method} is not built into the image's vLLM, so the model may not load"
            remedy = "Use an AWQ, GPTQ or fp8 checkpoint, or require vLLM's plugin for it."
            yield Statement("warning", Code.NOT_SIZED, message, remedy, "quantization")
        elif sizing.unknown:
            yield self._weights_only(weights, f"the effect of {sizing.unknown} is not worked out")
        elif not self.site:
            yield verdicts.unplaced(self._name, sizing, first_machine(sizing, machines()))
        else:
            for instance in self.site.instances:
                # Another check says that there are too few.
                if options.gpus <= instance.gpus * self.site.nodes:
                    yield self._verdict(sizing, instance, self.site)

    def _verdict(self, sizing: Sizing, instance: catalog.Instance, site: Site) -> Statement:
        gpu = gpu_of(instance)
        if not gpu:
            reason = f"the GPU memory that CUDA sees on {instance.name} is not known"
            return self._weights_only(sizing.weights, reason)
        sizing = replace(sizing, gpu=gpu)
        if sizing.verdict == "fits":
            return verdicts.fitting(self._name, instance.name, sizing)
        ways = remedies(sizing, instance.gpus, gpu_share=self.gpu_share, shortest=self.shortest)
        larger = first_machine(sizing, machines(instance, site.region))
        if (
            larger
            and larger.machine
            and (larger.machine.gpu, larger.machine.gpus) != (gpu, instance.gpus)
        ):
            ways.append(larger)
        elif larger and not ways:
            ways.append(replace(larger, machine=None))
        return verdicts.not_fitting(self._name, instance.name, sizing, ways)

    def _unsized(self, error: CannotTellError) -> Statement:
        # A model that the Hub hides from this machine may be open to the service's own token.
        severity: Severity = "note" if error.code == Code.NOT_SIZED else "warning"
        message = f"cannot tell whether {self._name:.200} fits: {error.reason}"
        return Statement(severity, error.code, message, error.remedy)

    def _weights_only(self, weights: Weights, reason: str) -> Statement:
        remedy = f"Its weights are {verdicts.amount(weights.stored_bytes)}."
        return self._unsized(CannotTellError(reason, remedy))

    @staticmethod
    def _refusal(conflict: Conflict) -> Statement:
        return Statement("error", conflict.code, conflict.message, conflict.remedy, conflict.key)
