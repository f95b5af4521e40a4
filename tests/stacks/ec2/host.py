"""A host that runs the synthesised user-data, with only stand-ins and coreutils on its PATH."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from raydock.local.rehearsal.assembly import text

STAND_INS = (
    "aws cloud-init curl docker journalctl mkfs.xfs mount mountpoint nvidia-modprobe nvidia-smi "
    "sleep sync systemctl"
)
REAL = "bash cat chmod cut gzip ln ls mkdir sed tail tar tee touch"
DEPLOYED = {
    "${AWS::Region}": "us-west-2",
    "${AWS::StackName}": "the-stack",
    "${AWS::URLSuffix}": "amazonaws.com",
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="a host has bash 5 and GNU tools")


def user_data(stack):
    return text(stack.properties("EC2::LaunchTemplate")["LaunchTemplateData"]["UserData"])


class Host:
    def __init__(self, root, assembly, name="host"):
        self.root, self.bin, self.opt = root, root / "bin", root / "opt"
        self.name, self.nvme = name, root / "nvme"
        self.bin.mkdir()
        for program in STAND_INS.split():
            (self.bin / program).symlink_to(Path(__file__).with_name("stand_in.sh"))
        for program in REAL.split():
            (self.bin / program).symlink_to(shutil.which(program))
        (self.bin / "python3").symlink_to(sys.executable)
        for device in ("nvidia0", "nvidiactl"):
            (root / device).symlink_to("/dev/null")
        (root / "nvidia-caps").mkdir()
        (root / "failing").touch()
        (root / "healthy").touch()
        shutil.copy(assembly.container("host").package, root / "model.tar.gz")
        moved = {"/opt/raydock": str(self.opt), "/dev/nvidia": f"{root}/nvidia"}
        moved["/opt/dlami/nvme"] = str(self.nvme)
        self.script = user_data(assembly[name])
        for old, new in (DEPLOYED | moved).items():
            self.script = self.script.replace(old, new)

    def refuse(self, start, times=99):
        with (self.root / "failing").open("a") as failing:
            failing.write(f"{start}\n" * times)

    def boot(self):
        path = self.root / "user-data"
        path.write_text(self.script)
        path.chmod(0o700)
        return self.run(path)

    def run(self, *command, **variables):
        variables |= {"PATH": str(self.bin), "HOST": str(self.root)}
        return subprocess.run(command, env=variables, capture_output=True, timeout=60).returncode

    def calls(self, start=""):
        words, calls = (self.root / "calls").read_bytes().decode().split("\0")[:-1], []
        while words:
            end = 1 + int(words[0])
            calls.append(words[1:end])
            del words[:end]
        return [call for call in calls if " ".join(call).startswith(start)]

    def signals(self):
        return [call[-1] for call in self.calls("aws cloudformation signal-resource")]

    def reason(self):
        [call] = self.calls("aws logs put-log-events")
        assert values(call, "--log-group-name") == [f"/raydock/raydock-test-{self.name}"]
        [event] = json.loads((self.opt / call[-1].removeprefix("file://")).read_text())
        return event["message"]


def values(call, option):
    return [call[index + 1] for index, word in enumerate(call) if word == option]


def alarms(stack):
    found = stack.resources("CloudWatch::Alarm")
    return {id.removeprefix("ServiceMonitoring")[:-8]: alarm["Properties"] for id, alarm in found}


def watched(alarm):
    [dimension] = alarm["Dimensions"]
    return [alarm["Namespace"], alarm["MetricName"], "{Name}={Value}".format(**dimension)]


def counted(host):
    """Each metric that the host has published, as `watched` gives an alarm's."""
    options = ("--namespace", "--metric-name", "--dimensions")
    calls = host.calls("aws cloudwatch put-metric-data")
    return [[values(call, option)[0] for option in options] for call in calls]
