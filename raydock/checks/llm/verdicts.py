"""A sizing, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from raydock_runtime.codes import Code
from raydock_runtime.findings import Severity
from raydock_runtime.llm.settings import LONGEST_THAT_FITS
from raydock_runtime.llm.sizing.memory import GIB, Sizing
from raydock_runtime.llm.sizing.remedies import Remedy


@dataclass(frozen=True)
class Statement:
    severity: Severity
    code: Code
    message: str
    remedy: str
    # The key of engine_kwargs that it is about. Otherwise it is about the model.
    key: str | None = None


def fitting(name: str, machine: str, sizing: Sizing) -> Statement:
    weights = f"weights {amount(sizing.weight_bytes)}"
    if other := sizing.shape.other_cache:
        message = (
            f"{name} is sized by its weights alone, which fit {_on(machine, sizing)}: {weights}"
        )
        remedy = (
            f"About {amount(sizing.cache_bytes)} is left. Its config has {other}, "
            "so Raydock cannot tell how many tokens that holds."
        )
        return Statement("note", Code.NOT_SIZED, message, remedy)
    message = f"{name} fits {_on(machine, sizing)}: {weights}"
    if not sizing.shape.keeps_cache:
        return Statement("note", Code.MODEL_FITS, message, "It is an encoder, with no KV cache.")
    message += f", KV cache about {amount(sizing.cache_bytes)}"
    return Statement("note", Code.MODEL_FITS, message, _capacity(sizing))


def not_fitting(name: str, machine: str, sizing: Sizing, remedies: Sequence[Remedy]) -> Statement:
    needs = [f"{amount(sizing.weight_bytes)} for weights"]
    needs += [f"about {amount(sizing.overhead_bytes)} for the engine"]
    if cache := sizing.sequence_bytes(sizing.needed_length):
        needs += [f"{amount(cache)} for the KV cache of {sizing.needed_length:,} tokens"]
    tight = sizing.verdict == "tight"
    message = (
        f"{name} {'may not' if tight else 'does not'} fit {_on(machine, sizing)}: it needs "
        f"{', '.join(needs[:-1])} and {needs[-1]}, "
        f"of {amount(sizing.budget_bytes)} that vLLM may use"
    )
    remedy = "No instance type is known to fit it. Use a smaller or a quantized model."
    if remedies:
        lead = "use one of" if len(remedies) > 1 else "use"
        remedy = f"To fit with room to spare, {lead}: {'; '.join(map(str, remedies))}."
    if cache and sizing.longest() >= 1024 and sizing.options.max_model_len != LONGEST_THAT_FITS:
        remedy = f"{_longest(sizing)} {remedy}"
    key = "max_model_len" if sizing.cache_bytes > 0 else None
    if tight:
        return Statement("warning", Code.MODEL_BARELY_FITS, message, remedy, key)
    return Statement("error", Code.MODEL_TOO_LARGE, message, remedy, key)


def unplaced(name: str, sizing: Sizing, smallest: Remedy | None) -> Statement:
    """For a package that no environment has placed."""
    has = f"{name} has {amount(sizing.weights.stored_bytes)} of weights"
    if not smallest:
        message = f"{has}, and no instance type is known to fit it"
        return Statement("warning", Code.MODEL_TOO_LARGE, message, "Use a quantized checkpoint.")
    if other := sizing.shape.other_cache:
        message = f"{has}; the smallest type that holds them is {smallest}"
        remedy = f"Its config has {other}, so Raydock cannot tell what its cache needs."
        return Statement("note", Code.NOT_SIZED, message, remedy)
    there = _capacity(smallest.applied_to(sizing)) if sizing.shape.keeps_cache else ""
    message = f"{has}; the smallest type that fits is {smallest}"
    return Statement("note", Code.MODEL_FITS, message, there)


def amount(size: int) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{max(size, 0) / 2**20:.0f} MiB"


def _on(machine: str, sizing: Sizing) -> str:
    gpus, gpu = sizing.options.gpus, sizing.gpu
    each = f"each of {gpus} x " if gpus > 1 else ""
    return f"{machine} ({each}{gpu.name}, {amount(gpu.memory_bytes)})"


def _capacity(sizing: Sizing) -> str:
    length = sizing.length
    count = sizing.sequences(length)
    text = f"{_longest(sizing)} A replica runs about {count:,} sequence{'s' * (count != 1)} "
    text += f"of {_round(length, sizing):,} tokens at once"
    usual = 2048
    if length > 2 * usual and sizing.sequences(usual) > count:
        text += f", or {sizing.sequences(usual):,} of {usual:,}"
    return f"{text}."


def _longest(sizing: Sizing) -> str:
    longest = sizing.longest()
    if longest == sizing.shape.context:
        return f"The model's whole context of {longest:,} tokens fits."
    return f"The longest context that fits is about {_round(longest, sizing):,} tokens."


def _round(tokens: int, sizing: Sizing) -> int:
    """An estimate has no more digits than it deserves."""
    exact = tokens in (sizing.shape.context, sizing.options.max_model_len) or tokens < 2000
    return tokens if exact else tokens // 1000 * 1000
