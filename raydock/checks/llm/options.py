"""A model's engine_kwargs against the options that the image's vLLM takes."""

from collections.abc import Iterator
from typing import Literal

from raydock_images.families import vllm_options
from raydock_runtime.codes import Code
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.findings import Finding
from raydock_runtime.llm.declared import DeclaredModel
from raydock_runtime.llm.service import LlmSpec

# Ray's batch stage takes this one for itself.
_RAYS_OWN = "task_type"


def option_findings(model: DeclaredModel, *, job: bool = False) -> Iterator[Finding]:
    kwargs, options = model.settings.engine_kwargs, vllm_options()
    part: Literal["engine", "server"] | None = "engine" if job else None
    if isinstance(model.settings, LlmSpec):
        part = "server"
    known = [name for name, parts in options.items() if part is None or part in parts]
    for key in kwargs:
        if key in known or (job and key == _RAYS_OWN):
            continue
        message, remedy = f"the image's vLLM has no option {key}", "See `vllm serve --help=all`."
        if key in options:
            message, remedy = f"{key} is not an option of vLLM's {part}", "Remove it."
        elif meant := nearest(key, known):
            remedy = f"Did you mean {meant}?"
        yield model.finding(Code.UNKNOWN_KEY, ("engine_kwargs", key), message, remedy)
    if not job and kwargs.get("enable_auto_tool_choice") and not kwargs.get("tool_call_parser"):
        yield model.finding(
            Code.MISSING_KEY,
            ("engine_kwargs", "enable_auto_tool_choice"),
            "enable_auto_tool_choice needs a tool_call_parser",
            "Add the one for the model's family, such as hermes for Qwen2.5.",
        )
