"""Ends a replica whose engine has died or hung, so that it is replaced."""

import asyncio
import os
import signal
from typing import Any

from raydock_runtime import contract
from raydock_runtime.host.log import log
from raydock_runtime.host.processes import kill_descendants

_TICK_S = 0.5


class Watchdog:
    def __init__(self, engine: Any, stall_timeout: float) -> None:
        self._engine, self._stall_timeout = engine, stall_timeout
        # Only an output ends it. Callers who give up, as SageMaker's do after 60 s, do not.
        self._waited = 0.0
        process_outputs = engine.output_processor.process_outputs

        def note_progress(*arguments: Any, **keywords: Any) -> Any:
            self._waited = 0.0
            return process_outputs(*arguments, **keywords)

        engine.output_processor.process_outputs = note_progress

    def fault(self, elapsed: float) -> str | None:
        """vLLM's own check reads a flag, which a hung engine never sets."""
        if self._engine.errored:
            return "has died"
        if self._engine.output_processor.has_unfinished_requests():
            self._waited += elapsed
        if self._waited > self._stall_timeout:
            return (
                f"has had requests for {self._stall_timeout:g} s without making a token "
                f"(stall_timeout in {contract.LLM_FILE})"
            )
        return None

    async def run(self) -> None:
        while not (fault := self.fault(_TICK_S)):
            await asyncio.sleep(_TICK_S)
        log(f"the engine {fault}. Its replica will be replaced.")
        self._engine.output_processor.propagate_error(self._engine.dead_error)
        # Each caller gets that error, before the connection closes.
        await asyncio.sleep(_TICK_S)
        kill_descendants(attempts=1)
        os.kill(os.getpid(), signal.SIGKILL)
