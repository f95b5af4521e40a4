"""Where HAProxy listens and what it routes to, from the variables and the Serve config."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from raydock_runtime import contract
from raydock_runtime.findings import Finding
from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.llm.builders import is_ray_llm
from raydock_runtime.serving.settings import LONGEST_TIMEOUT_S, RAYS_OWN_HAPROXY, Settings

_Value = TypeVar("_Value")

ALL_INTERFACES = "0.0.0.0"
_REQUEST_TIMEOUT_S = 300
SERVES_KEEP_ALIVE_S = 90
_UPLOAD_TIMEOUT_S = 60


@dataclass(frozen=True)
class Layout:
    host: str
    port: int
    # The prefix of each application that has one, by its name.
    routes: Mapping[str, str]
    invocation_route: str
    request_timeout: float
    keep_alive: float
    proxy_port: int
    ray_metrics_port: int

    @property
    def upload_timeout(self) -> float:
        return min(self.request_timeout, _UPLOAD_TIMEOUT_S)

    @property
    def chat_route(self) -> str:
        """Where OpenAI clients of SageMaker go: to the application that /invocations goes to."""
        prefixes = _prefixes_of(self.invocation_route, self.routes)
        return max(prefixes, key=len, default="").rstrip("/") + contract.CHAT_PATH

    @property
    def url(self) -> str:
        """Where a client on this machine reaches it."""
        host = {ALL_INTERFACES: LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def lay_out(
    settings: Settings, config: Mapping[str, Any], *, proxy_port: int, ray_metrics_port: int
) -> tuple[Layout, list[Finding]]:
    options = config.get("http_options") or {}
    findings = _refusals(config, options) + _bypasses(config, settings)

    def choose(key: str, value: _Value | None, source: str, default: _Value) -> _Value:
        configured: _Value | None = options.get(key)
        if value is None:
            return default if configured is None else configured
        if configured not in (None, value):
            message = f"{source} ({value}) wins over http_options.{key} ({configured})"
            findings.append(Finding("note", message))
        return value

    if settings.sagemaker:
        host_source = contract.HTTP_HOST if settings.host else "SageMaker's address"
        port_source = contract.BIND_TO_PORT if settings.port else "SageMaker's port"
        host = choose("host", settings.host or ALL_INTERFACES, host_source, ALL_INTERFACES)
        port = choose("port", settings.port or contract.SAGEMAKER_PORT, port_source, 0)
    else:
        host = choose("host", settings.host, contract.HTTP_HOST, LOOPBACK)
        port = choose("port", settings.port, contract.HTTP_PORT, contract.EC2_PORT)
    timeout = choose(
        "request_timeout_s", settings.request_timeout, contract.REQUEST_TIMEOUT, _REQUEST_TIMEOUT_S
    )

    routes = {
        application.get("name", "default"): prefix
        for application in config["applications"]
        if (prefix := application.get("route_prefix", "/")) is not None
    }
    route = settings.route or _default_route(config, routes)
    if settings.sagemaker and not _prefixes_of(route, routes):
        findings.append(
            Finding(
                "error" if settings.route else "warning",
                f"/invocations goes to {route}, which no application serves; the prefixes are: "
                + (", ".join(routes.values()) or "none"),
                f"Set {contract.ROUTE}, or send route=/prefix in each request's custom attributes.",
            )
        )
    request_timeout = _seconds(timeout, _REQUEST_TIMEOUT_S)
    # A host's load balancer waits out a request, and keeps an idle connection for as long.
    outlasting = 0 if settings.sagemaker else min(request_timeout + 30, LONGEST_TIMEOUT_S)
    keep_alive = max(SERVES_KEEP_ALIVE_S, outlasting)
    layout = Layout(
        host=host,
        port=int(port),
        routes=routes,
        invocation_route=route,
        request_timeout=request_timeout,
        keep_alive=_seconds(options.get("keep_alive_timeout_s"), keep_alive),
        proxy_port=proxy_port,
        ray_metrics_port=ray_metrics_port,
    )
    return layout, findings


def _default_route(config: Mapping[str, Any], routes: Mapping[str, str]) -> str:
    if len(routes) != 1:
        return "/"
    [(name, prefix)] = routes.items()
    application = next(a for a in config["applications"] if a.get("name", "default") == name)
    # Without the last slash, a FastAPI ingress would answer with a redirect.
    return prefix.rstrip("/") + (contract.CHAT_PATH if is_ray_llm(application) else "/")


def _seconds(value: float | str | None, default: float) -> float:
    """Serve's schema takes a number as text too, and zero or less as not set."""
    seconds = float(value or 0)
    return min(seconds, LONGEST_TIMEOUT_S) if seconds > 0 else default


def _prefixes_of(route: str, routes: Mapping[str, str]) -> list[str]:
    return [p for p in routes.values() if f"{route}/".startswith(f"{p.rstrip('/')}/")]


def _refusals(config: Mapping[str, Any], options: Mapping[str, Any]) -> list[Finding]:
    findings = []
    if tls := [key for key, value in options.items() if key.startswith("ssl_") and value]:
        findings.append(
            Finding(
                "error",
                f"http_options.{tls[0]} is not supported: the container speaks plain HTTP",
                "Remove the ssl_ options. SageMaker ends TLS itself; on EC2, use a load balancer.",
            )
        )
    if config.get("proxy_location") in ("Disabled", "NoServer"):
        findings.append(Finding("error", "proxy_location turns HTTP off", "Remove proxy_location."))
    return findings


def _bypasses(config: Mapping[str, Any], settings: Settings) -> list[Finding]:
    """What Ray would serve on all interfaces, past HAProxy."""
    findings = []
    grpc = (config.get("grpc_options") or {}).get("grpc_servicer_functions")
    if grpc and settings.api_keys:
        message = "gRPC goes to Serve's own proxy, which would answer without an API key"
        findings.append(Finding("error", message, "Remove grpc_options, or the API keys."))
    elif grpc:
        findings.append(
            Finding(
                "note",
                "gRPC goes to Serve's own proxy, on all interfaces, without the limits and the "
                "draining that HTTP has",
            )
        )
    if settings.rays_own_haproxy and settings.api_keys:
        message = f"{RAYS_OWN_HAPROXY} serves Ray's statistics and metrics without an API key"
        findings.append(Finding("error", message, "Remove that variable, or the API keys."))
    return findings
