"""The Serve application of llm.yaml. Only a replica imports vLLM."""

import asyncio
import os
from contextlib import AsyncExitStack
from types import SimpleNamespace
from typing import Any

from ray import serve
from starlette.types import ASGIApp

from raydock_runtime.llm.builders import DEPLOYMENT
from raydock_runtime.llm.server.hangups import Hangups
from raydock_runtime.llm.server.routes import OpenAiRoutes
from raydock_runtime.llm.server.watchdog import Watchdog


def build(args: dict[str, Any]) -> Any:
    deployment = serve.deployment(
        serve.ingress()(LlmReplica),
        name=DEPLOYMENT,
        num_replicas=args["replicas"],
        # A placement group would make vLLM run its workers on Ray, which is slower on one machine.
        ray_actor_options={"num_cpus": 0, "num_gpus": args["gpus"]},
        # The engine keeps its own queue, and fills its batches from it.
        max_ongoing_requests=1024,
        health_check_period_s=2,
        # A model that did not load will not load a second time, and each try takes minutes.
        max_constructor_retry_count=1,
    )
    return deployment.bind(args)


class LlmReplica:
    def __init__(self, args: dict[str, Any]) -> None:
        if not args["threads"]:
            # Ray has set it to 1. vLLM chooses for itself: many to load weights, and one to serve.
            os.environ.pop("OMP_NUM_THREADS", None)
        self._args = args
        self._resources = AsyncExitStack()

    async def __serve_build_asgi_app__(self) -> ASGIApp:
        """The steps of `vllm serve`, up to where that starts listening."""
        from vllm.entrypoints.launchers.api_server.app_state import init_app_state
        from vllm.entrypoints.launchers.api_server.entry import build_async_engine_client
        from vllm.entrypoints.launchers.app import build_app

        from raydock_runtime.llm.server.arguments import parse_options

        arguments = parse_options(self._args["options"])
        engine = await self._resources.enter_async_context(build_async_engine_client(arguments))
        tasks = await engine.get_supported_tasks()
        app = build_app(arguments, tasks, engine.model_config)
        await init_app_state(engine, app.state, arguments, tasks)
        # vLLM's handler of engine errors sets a flag on this.
        app.state.server = SimpleNamespace()
        watching = asyncio.create_task(Watchdog(engine, self._args["stall_timeout"]).run())
        self._resources.callback(watching.cancel)
        key = os.environ.get("VLLM_API_KEY")
        return Hangups(OpenAiRoutes(app, self._args["default_model"], key))

    async def __del__(self) -> None:
        await self._resources.aclose()
