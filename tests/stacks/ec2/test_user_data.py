import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raydock.checks.platform import HOST_SETTINGS_BYTES
from raydock.host_settings import parse_settings, render_settings
from tests.entries import hosts
from tests.stacks.ec2.host import Host, alarms, counted, linux_only, user_data, values, watched
from tests.stacks.every_kind import AWKWARD
from tests.stacks.synthesis import synthesised


@pytest.fixture
def host(tmp_path, assembly):
    if sys.platform != "linux":
        pytest.skip("a host has bash 5 and GNU tools")
    return Host(tmp_path, assembly)


def test_a_healthy_host_runs_the_package_and_then_signals_its_group(host, assembly):
    host.refuse("curl", times=2)
    assert host.boot() == 0
    assert (host.opt / "model/deployment.py").is_file()
    [run] = host.calls("docker run")
    [pull] = host.calls("docker pull")
    assert run[-2:] == [pull[-1], "deployment:app"]
    assert values(run, "--volume") == [f"{host.opt}/model:/opt/ml/model:ro"]
    assert values(run, "--publish") == ["8000:8000"]
    assert "awslogs-group=/raydock/raydock-test-host" in run
    *_, first, second, third, signal = (call for call in host.calls() if call[0] in ("curl", "aws"))
    assert {first[-1], second[-1], third[-1]} == {"http://127.0.0.1:8000/-/healthz"}
    [(group_id, _)] = assembly["host"].resources("AutoScaling::AutoScalingGroup")
    assert signal[3:] == [
        *("--stack-name", "the-stack", "--logical-resource-id", group_id),
        *("--unique-id", "i-0123456789", "--status", "SUCCESS"),
    ]


def test_users_values_reach_the_container_as_text(host, assembly):
    host.boot()
    [run] = host.calls("docker run")
    variables = dict(variable.split("=", 1) for variable in values(run, "--env"))
    assert AWKWARD.items() <= variables.items()
    assert variables == assembly.container("host").variables
    assert "--privileged" not in run
    assert list(host.root.rglob("escaped")) == []


def test_the_registrys_password_is_on_no_command_line(host):
    host.boot()
    assert (host.root / "password").read_text() == "registry-password\n"
    assert "registry-password" not in (host.root / "calls").read_text()


def test_gpus_are_given_by_device_so_that_a_daemon_reload_leaves_them(host):
    host.boot()
    [run] = host.calls("docker run")
    assert values(run, "--gpus") == ["all"]
    assert sorted(values(run, "--device")) == [f"{host.root}/nvidia0", f"{host.root}/nvidiactl"]


@linux_only
def test_a_cpu_host_asks_for_no_gpu_and_syncs_a_folder(tmp_path, assembly):
    host = Host(tmp_path, assembly, "open")
    assert host.boot() == 0
    assert host.calls("nvidia") == []
    assert "--gpus" not in host.calls("docker run")[0]
    assert host.calls("aws s3 sync")[0][-2:] == ["s3://models/echo/", "model"]


def test_the_service_returns_after_a_reboot_or_a_crash(host):
    host.boot()
    unit = host.opt / "raydock.service"
    assert ["systemctl", "enable", str(unit)] in host.calls()
    settings = dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))
    assert (settings["Restart"], settings["StartLimitIntervalSec"]) == ("always", "0")
    assert "multi-user.target" in settings["WantedBy"]
    assert host.run(*settings["ExecStart"].split()) == 0
    first, again = host.calls("docker run")
    assert again == first


@pytest.mark.parametrize(("result", "times"), [("exit-code", 1), ("success", 0)])
def test_a_crash_is_counted_where_the_alarm_looks(host, assembly, result, times):
    host.boot()
    host.run(host.opt / "container.sh", "report", SERVICE_RESULT=result)
    assert counted(host) == [watched(alarms(assembly["host"])["Crashes"])] * times


def test_a_passing_fault_is_tried_again(host):
    host.refuse("docker pull", times=2)
    host.refuse("aws s3 cp", times=1)
    assert host.boot() == 0
    assert host.signals() == ["SUCCESS"]


@pytest.mark.parametrize(
    ("refused", "step"),
    [
        ("systemctl enable --now docker", "starting Docker"),
        ("nvidia-smi", "looking for the GPU's driver"),
        ("aws ecr get-login-password", "pulling 111122223333.dkr.ecr.us-west-2"),
        ("docker pull", "pulling 111122223333.dkr.ecr.us-west-2"),
        ("aws s3 cp", "fetching s3://cdk-"),
        ("systemctl start", "starting the container"),
    ],
)
def test_a_step_that_fails_signals_failure_and_logs_why(host, refused, step):
    host.refuse(refused)
    assert host.boot() != 0
    assert host.signals() == ["FAILURE"]
    assert f"failed while {step}" in host.reason()
    assert f"{refused}: refused" in host.reason()
    assert host.calls("systemctl poweroff") == []


def test_a_container_that_exits_fails_the_deploy_at_once_with_its_output(host):
    (host.root / "healthy").unlink()
    (host.root / "crashes").touch()
    assert host.boot() != 0
    assert host.signals() == ["FAILURE"]
    assert 'the container exited\nValueError: no "weights"' in host.reason()
    assert len(host.calls("curl")) == 1


def test_a_model_that_is_never_healthy_fails_at_the_deadline(host):
    (host.root / "healthy").unlink()
    host.script = host.script.replace("STARTUP_TIMEOUT=$'900'", "STARTUP_TIMEOUT=$'1'")
    assert host.boot() != 0
    assert host.signals() == ["FAILURE"]
    assert "not healthy after 1 s; raise startup_timeout" in host.reason()


@pytest.mark.parametrize("broken", [False, True])
def test_outside_a_deploy_only_a_broken_host_stops_itself_to_be_replaced(host, broken):
    host.refuse("aws cloudformation signal-resource")
    host.refuse("docker pull", times=99 * broken)
    assert bool(host.boot()) == bool(host.calls("systemctl poweroff")) == broken


def test_shellcheck_passes_the_rendered_scripts(host):
    host.boot()
    shellcheck = Path(sys.executable).with_name("shellcheck")
    scripts = [host.root / "user-data", host.opt / "container.sh", host.opt / "watchdog.sh"]
    run = subprocess.run([shellcheck, *scripts], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("unit", ["raydock.service", "raydock-watchdog.service"])
def test_systemd_passes_the_rendered_unit(host, unit):
    host.boot()
    (host.opt / "docker.service").write_text(f"[Service]\nExecStart={host.bin}/docker\n")
    command = ["systemd-analyze", "verify", "--man=no", host.opt / unit]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert unit not in run.stderr


def test_the_most_settings_that_the_checks_allow_fit_in_user_data(tmp_path):
    name, long = "a" * 50, "x" * (HOST_SETTINGS_BYTES - 150)
    services = {name: hosts(env={"A": long}), "over": hosts(env={"A": long + "x" * 150})}
    largest = synthesised(tmp_path, services=services)
    # A deploy swaps the placeholders for values that are longer by less than this.
    assert len(user_data(largest[name]).encode()) + 200 <= 16_384
    assert "[variables-too-large]" in largest["over"].messages("error")[0]


@linux_only
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_bash_and_the_reader_both_give_back_any_text(words):
    rendered = render_settings({"WORDS": words})
    script = f'{rendered}\nprintf "%s\\0" "${{WORDS[@]}}"'
    printed = subprocess.run(["bash"], input=script.encode(), capture_output=True).stdout
    assert printed.decode().split("\0")[:-1] == parse_settings(rendered)["WORDS"] == words
    assert rendered.isascii()
