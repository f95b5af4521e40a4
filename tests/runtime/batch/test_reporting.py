import asyncio
import pickle
import re

import pytest

from raydock_runtime.batch.job import prepare
from raydock_runtime.batch.options import Options
from raydock_runtime.batch.pipeline import _Actor, _unwrap, _wrap
from raydock_runtime.batch.progress import progress
from raydock_runtime.batch.tally import Tally, summary
from tests.runtime.batch.jobs import Shout, numbered, spec_of, write_jsonl


class OutOfMemory(Shout):
    remedy = "Lower max_model_len."

    async def generate(self, conversations):
        raise RuntimeError("CUDA out of memory")


class Gated(Shout):
    def load(self):
        raise OSError("You are trying to access a gated repo")


@pytest.mark.parametrize(
    ("engine", "told"),
    [
        (OutOfMemory, r"CUDA out of memory\n  Lower max_model_len. Finished rows are kept"),
        (Gated, r"could not load test-model: .*gated repo\n  .*HF_TOKEN"),
    ],
)
def test_an_engines_failure_names_its_remedy_and_marks_no_row_as_done(
    package, output, engine, told
):
    rows = write_jsonl(package / "rows.jsonl", numbered(2))
    work = prepare(engine(spec_of(package)), package, Options(str(rows), str(output)), package)
    actor = _Actor(pickle.dumps(work.replica))
    assert re.search(told, str(_unwrap(asyncio.run(actor(_wrap(*work.source.read(2)))))))
    assert work.replica.parts.saved() == []


def test_a_terminal_gets_a_bar_and_a_log_gets_few_lines(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in "01":
        monkeypatch.setenv("TTY_COMPATIBLE", is_terminal)
        with progress(Tally(), 2000) as show:
            for rows in range(1, 1501):
                show(Tally(rows, errors=1))
    log, _, terminal = capsys.readouterr().err.partition("\n")
    assert log == "1 of 2,000 rows, 1 errors"
    assert re.search("1,500 of 2,000 rows, 1 errors .*━", terminal)


def test_the_summary_counts_the_whole_job_and_rates_this_run():
    earlier = Tally.of([None] * 999 + ["a.csv:7: text is empty"])
    now = Tally(rows=500, prompt_tokens=9000, generated_tokens=2500, cut_short=3)
    assert summary(earlier, now, 10, "out").splitlines() == [
        "rows    1,500 (1,000 from an earlier run)",
        "errors  1",
        "          a.csv:7: text is empty",
        "tokens  9,000 in, 2,500 out; 3 answers reached max_tokens",
        "rate    50.0 rows/s, 250.0 tokens/s out, over 10.0 s with the model's loading",
        "output  out",
    ]
