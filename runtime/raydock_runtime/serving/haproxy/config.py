"""The files and variables that fill in haproxy.cfg."""

import json
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

from raydock_runtime import contract
from raydock_runtime.host.log import log
from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.serving.haproxy.admin import Admin
from raydock_runtime.serving.layout import Layout
from raydock_runtime.serving.relay import INNER_SOCKET, RELAY_SOCKET, error_response
from raydock_runtime.serving.settings import Settings

PLACEHOLDER_SOCKET = "placeholder.sock"
KEY_DIGESTS = "keys.acl"

_HERE = Path(__file__).parent
_PATH_CHARACTERS = "/!$&'()*+,;=:@"
# Listeners, pipes and the checks of replicas.
_SPARE_FILES = 128
# In OpenAI's form, which its clients read.
_NO_KEY = {
    "message": "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
    "type": "invalid_request_error",
    "code": "invalid_api_key",
}


def backend_names(layout: Layout) -> dict[str, str]:
    """By application. A user's name for one never reaches the config."""
    return {name: f"app{number}" for number, name in enumerate(layout.routes)}


def write_config(layout: Layout, scratch: Path) -> list[Path]:
    backends = backend_names(layout)
    # Longest first, since the first match wins. Hex keeps a prefix one word of the map.
    by_length = sorted(layout.routes.items(), key=lambda route: -len(route[1]))
    (scratch / "routes.map").write_text(
        "".join(
            f"{(prefix.rstrip('/') + '/').encode().hex().upper()} {backends[name]}\n"
            for name, prefix in by_length
        )
    )
    (scratch / "routes.json").write_text(json.dumps({p: name for name, p in by_length}))
    late = (
        f"No answer within {_duration(layout.request_timeout)}. "
        f"{contract.REQUEST_TIMEOUT} raises the limit."
    )
    (scratch / "504.http").write_bytes(error_response(HTTPStatus.GATEWAY_TIMEOUT, late))
    backend = (_HERE / "application.cfg").read_text()
    applications = scratch / "applications.cfg"
    applications.write_text("".join(backend.replace("APP", name) for name in backends.values()))
    return [_HERE / "haproxy.cfg", applications]


def variables(layout: Layout, settings: Settings, scratch: Path, open_files: int) -> dict[str, str]:
    # A connection takes two files. Those that come back through `inner` need room of their own.
    connections = (open_files - _SPARE_FILES) // 2 - len(layout.routes)
    callers = connections // 2 if settings.replay else connections * 3 // 4
    # Some connections stay free for health checks, and to refuse the rest.
    max_queue = min(settings.max_queue, callers * 9 // 10)
    if max_queue < settings.max_queue:
        log(
            f"warning: the limit on open files is {open_files}, so {contract.MAX_QUEUE} is "
            f"{max_queue}. Raise the limit with `ulimit -n` or `docker run --ulimit nofile=65536`."
        )
    values = {
        "ADDRESS": f"{layout.host}:{layout.port}",
        "ADMIN_SOCKET": Admin(scratch).socket,
        "INNER_SOCKET": scratch / INNER_SOCKET,
        "RELAY_SOCKET": scratch / RELAY_SOCKET,
        "PLACEHOLDER_SOCKET": scratch / PLACEHOLDER_SOCKET,
        "HEALTH_PATH": settings.health_path,
        "INVOCATION_ROUTE": quote(layout.invocation_route, _PATH_CHARACTERS),
        "CHAT_ROUTE": quote(layout.chat_route, _PATH_CHARACTERS),
        "ROUTES_MAP": scratch / "routes.map",
        "ROUTES_JSON": scratch / "routes.json",
        "KEY_DIGESTS": settings.api_keys and scratch / KEY_DIGESTS,
        "NO_KEY_ANSWER": json.dumps({"error": _NO_KEY}),
        "TIMED_OUT_FILE": scratch / "504.http",
        "BODY_LIMIT_SCRIPT": _HERE / "body_limit.lua",
        "KEEP_ALIVE": _duration(layout.keep_alive),
        "UPLOAD_TIMEOUT": _duration(layout.upload_timeout),
        "REQUEST_TIMEOUT": _duration(layout.request_timeout),
        "CLIENT_TIMEOUT": _duration(layout.request_timeout + 60),
        "ALL_CONNECTIONS": connections + len(layout.routes),
        "CALLER_CONNECTIONS": callers,
        "MAX_BODY_BYTES": settings.max_body_bytes,
        "MAX_QUEUE": max_queue,
        "SAGEMAKER": settings.sagemaker,
        "STREAM_UPLOADS": settings.stream_uploads,
        "REPLAY": settings.replay,
        "ACCESS_LOG": settings.access_log,
        "METRICS_ADDRESS": settings.metrics_port and f"{layout.host}:{settings.metrics_port}",
        "RAY_METRICS_ADDRESS": f"{LOOPBACK}:{layout.ray_metrics_port}",
    }
    return {name: str(value) for name, value in values.items() if value}


def _duration(seconds: float) -> str:
    return f"{seconds:.0f}s" if seconds == int(seconds) else f"{max(1, seconds * 1000):.0f}ms"
