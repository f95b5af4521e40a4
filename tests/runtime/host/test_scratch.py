import os
import subprocess
import sys

from raydock_runtime.host import scratch


def test_the_stalest_logs_go_once_restarts_have_left_too_many(tmp_path):
    logs = tmp_path / "session_latest" / "logs" / "serve"
    logs.mkdir(parents=True)
    for age in range(50):
        (logs / f"{age}.log").write_text("x")
        os.utime(logs / f"{age}.log", (1000 - age, 1000 - age))
    scratch.prune_logs(tmp_path, budget=2**20)
    assert sorted(path.stem for path in logs.iterdir()) == ["0", "1", "2", "3"]


def test_a_killed_runtimes_folder_is_removed_and_a_live_ones_is_kept():
    code = (
        "import os; from raydock_runtime.host.scratch import scratch_folder\n"
        "with scratch_folder() as folder: print(folder, flush=True); os._exit(0)"
    )
    with scratch.scratch_folder() as live:
        left = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
        with scratch.scratch_folder():
            assert (live.exists(), os.access(left, os.F_OK)) == (True, False)
    assert not live.exists()
