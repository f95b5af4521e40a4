"""Either server, as a caller sees it. Handlers wait for files, so no scenario races a clock."""

import http.client
import itertools
import json
import select
import shutil
import socket
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

import httpx
import psutil
import yaml
from websockets.sync.client import connect

from benchmarks.servers import serve_run
from raydock.local.launch import local_launch, running
from tests.runtime.harness import PATIENCE_S, eventually, family

# More than HAProxy's buffer holds, so that it takes the other way into the queue.
LARGE = bytes(200_000)
_names = map(str, itertools.count())


def application(name, target="probe", ingress="Probe", others=(), **options):
    """Served at /NAME. `target` is in package/deployment.py, and `options` are its ingress's."""
    return {
        "name": name,
        "route_prefix": f"/{name}",
        "import_path": f"deployment:{target}",
        "deployments": [{"name": ingress, **options}, *others],
    }


class Call:
    """A request that has been sent, on a connection of its own."""

    def __init__(self, server, path, body, headers, query):
        self.name, self._events = next(_names), server.events
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)
        self.connection.request(
            "POST", f"{path}?{urlencode({'name': self.name, **query})}", body, headers or {}
        )
        self.socket = self.connection.sock

    def noted(self, event):
        """What the handler wrote down when this happened, or None."""
        file = self._events / f"{self.name}.{event}"
        return json.loads(file.read_text()) if file.exists() else None

    def wait_for(self, event):
        return eventually(lambda: self.noted(event))

    @property
    def pid(self):
        return self.wait_for("started")

    def release(self):
        (self._events / f"{self.name}.released").touch()
        return self

    def hang_up(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.connection.close()

    @property
    def answered(self):
        return "response" in vars(self) or bool(select.select([self.socket], [], [], 0)[0])

    @cached_property
    def response(self):
        return self.connection.getresponse()

    @property
    def status(self):
        return self.response.status

    @property
    def lost(self):
        """The status for a dead replica. HAProxy sends none if it had used that connection."""
        try:
            return self.status
        except http.client.RemoteDisconnected:
            return 502

    @cached_property
    def body(self):
        return self.response.read()

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


class Server:
    def __init__(self, side, runtime, events, client):
        self.runtime, self.events, self.client = runtime, events, client
        self.port = runtime.launch.port
        self._side, self._calls = side, []

    def differs(self, *, serve, raydock):
        """A difference on purpose. docs/runtime.md lists each."""
        return serve if self._side == "serve" else raydock

    def send(self, path, body=b"", headers=None, **query):
        self._calls.append(Call(self, path, body, headers, query))
        return self._calls[-1]

    def hold(self, path, **options):
        """A request whose handler has started, and runs until it is released."""
        call = self.send(path, hold=1, **options)
        call.wait_for("started")
        return call

    def websocket(self, path, **options):
        return connect(f"ws://127.0.0.1:{self.port}{path}", proxy=None, **options)

    def settle(self, seconds=0.5):
        """Leaves time for what must not happen. Too little could pass a scenario, never fail it."""
        self.client.get("/-/routes")
        time.sleep(seconds)

    def replicas(self, name):
        """The live ones of an application."""
        pids = (int(file.suffix[1:]) for file in self.events.glob(f"{name}.replica.*"))
        return {pid for pid in pids if psutil.pid_exists(pid)}

    def hang_up_all(self):
        while self._calls:
            self._calls.pop().release().hang_up()


@contextmanager
def start(side, config, folder, **variables):
    package = shutil.copytree(Path(__file__).with_name("package"), folder / "package")
    (package / "config.yaml").write_text(yaml.safe_dump(config))
    events = folder / "events"
    events.mkdir()
    variables["EVENTS"] = str(events)
    with ExitStack() as stack:
        if side == "serve":
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            launch = serve_run(package, scratch, variables)
        else:
            launch = local_launch(package, variables=variables)
        runtime = stack.enter_context(running(launch, folder / "log"))
        client = stack.enter_context(httpx.Client(base_url=launch.url, timeout=PATIENCE_S))
        try:
            runtime.wait_until_healthy(PATIENCE_S)
            server = Server(side, runtime, events, client)
            _wait_for_applications(server, config)
            yield server
        finally:
            if side == "serve":
                _kill_family(runtime)


def _wait_for_applications(server, config):
    """`serve run` is healthy before its applications are."""
    for application in config["applications"]:
        name, options = application["name"], application["deployments"][0]
        eventually(lambda name=name: name in server.client.get("/-/routes").json().values())
        if options.get("autoscaling_config", {}).get("min_replicas") != 0:
            eventually(lambda name=name: server.client.get(f"/{name}/").status_code != 408)
        if isinstance(count := options.get("num_replicas"), int):
            eventually(lambda name=name, count=count: len(server.replicas(name)) == count)


def _kill_family(runtime):
    with suppress(psutil.NoSuchProcess):
        processes = [psutil.Process(runtime.process.pid), *family(runtime)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=3)
