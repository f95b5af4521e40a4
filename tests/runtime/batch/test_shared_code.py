import pytest

from raydock_runtime.findings import RaydockError
from tests.runtime.batch.jobs import numbered, run_here, write_job, write_jsonl


def run_with(steps, package, output):
    (package.parent / "steps.py").write_text(steps)
    listing = {"raydock.yaml": "shared_code: [../steps.py]"}
    write_job(package, listing, prompt=None, preprocess="steps:ask")
    return run_here(package, write_jsonl(package / "in.jsonl", numbered(1)), output)


def test_a_job_runs_functions_of_its_shared_code(package, output):
    [[message]] = run_with("def ask(row):\n    return 'shared'", package, output)
    assert message["content"] == "shared"


def test_a_failed_import_names_the_shared_codes_line(package, output):
    with pytest.raises(RaydockError, match=f"See {package.parent}/steps.py:2"):
        run_with("\nimport nowhere_to_be_found", package, output)
