"""Follows Serve's applications, from their import to the container's end."""

import json
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from typing import NoReturn

from raydock_runtime.findings import RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.ray_internals import ray_private
from raydock_runtime.serving.driver import serve_details
from raydock_runtime.serving.health import failure
from raydock_runtime.serving.layout import Layout
from raydock_runtime.serving.messages import Message, Report

_STARTING_POLL_S = 0.05
_SERVING_POLL_S = 0.5


def wait_for_import(names: list[str]) -> serve_details.Details:
    while True:
        details = ray_private.serve_details()
        applications = [serve_details.read_application(details, name) for name in names]
        if cause := failure(applications):
            raise RaydockError(cause)
        if all(application.deployments for application in applications):
            return details
        time.sleep(_STARTING_POLL_S)


def watch(layout: Layout, names: list[str], send: Callable[[Message], None]) -> NoReturn:
    last = None
    loaded = False
    while True:
        details = ray_private.serve_details()
        current = Report(tuple(serve_details.read_application(details, name) for name in names))
        if not loaded and all(application.loaded for application in current.applications):
            loaded = True
            _wait_for_proxy(layout)
            for name in names:
                if router := serve_details.custom_router(details, name):
                    log(f"application {name} goes through Serve's own proxy, which runs {router}")
        if current != last:
            send(current)
            last = current
        time.sleep(_SERVING_POLL_S if loaded else _STARTING_POLL_S)


def _wait_for_proxy(layout: Layout) -> None:
    """Serve calls an application running before its own proxy has the route."""
    while not layout.routes.keys() <= set(_proxy_routes(layout.proxy_port).values()):
        time.sleep(_STARTING_POLL_S)


def _proxy_routes(port: int) -> dict[str, str]:
    with closing(HTTPConnection(LOOPBACK, port)) as connection, suppress(ConnectionError):
        connection.request("GET", "/-/routes")
        if (response := connection.getresponse()).status == HTTPStatus.OK:
            return dict(json.load(response))
    return {}
