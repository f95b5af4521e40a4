"""How a job is going, and whether too much of it has failed."""

from dataclasses import dataclass

from raydock_runtime.findings import RaydockError

DEFAULT_MAX_ERROR_RATE = 0.5
# A share of fewer rows than this says little.
SAMPLE_ROWS = 100
_EXAMPLES = 5


@dataclass(frozen=True)
class Tally:
    rows: int = 0
    errors: int = 0
    examples: tuple[str, ...] = ()
    prompt_tokens: int = 0
    generated_tokens: int = 0
    # Answers that stopped because they reached max_tokens.
    cut_short: int = 0

    @classmethod
    def of(cls, errors: list[str | None], **counts: int) -> "Tally":
        failed = tuple(filter(None, errors))
        return cls(len(errors), len(failed), failed[:_EXAMPLES], **counts)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.errors + other.errors,
            (self.examples + other.examples)[:_EXAMPLES],
            self.prompt_tokens + other.prompt_tokens,
            self.generated_tokens + other.generated_tokens,
            self.cut_short + other.cut_short,
        )


def require_enough_answers(tally: Tally, total: int, max_error_rate: float | None) -> None:
    if max_error_rate is None:
        rate, sample = DEFAULT_MAX_ERROR_RATE, SAMPLE_ROWS
    else:
        rate, sample = max_error_rate, min(SAMPLE_ROWS, total)
    if tally.errors == tally.rows >= total:
        message, alternative = "every row failed", ""
    elif tally.errors > rate * max(tally.rows, sample):
        message = f"{tally.errors:,} of {tally.rows:,} rows failed, over max_error_rate: {rate:g}"
        alternative = " To go on as it is, raise max_error_rate."
    else:
        return
    raise RaydockError(
        "\n    ".join([message, *tally.examples]),
        f"Fix the cause, and run again with --retry-errors.{alternative}",
    )


def summary(earlier: Tally, now: Tally, seconds: float, output: str) -> str:
    whole = earlier + now
    saved = f" ({earlier.rows:,} from an earlier run)" if earlier.rows else ""
    lines = [f"rows    {whole.rows:,}{saved}", f"errors  {whole.errors:,}"]
    lines += [f"          {example}" for example in whole.examples]
    if now.rows:
        cut = f"; {now.cut_short:,} answers reached max_tokens" if now.cut_short else ""
        lines += [
            f"tokens  {now.prompt_tokens:,} in, {now.generated_tokens:,} out{cut}",
            f"rate    {now.rows / seconds:,.1f} rows/s, {now.generated_tokens / seconds:,.1f} "
            f"tokens/s out, over {seconds:,.1f} s with the model's loading",
        ]
    return "\n".join([*lines, f"output  {output}"])
