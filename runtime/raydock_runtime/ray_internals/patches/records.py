"""What a replica does when a request has ended."""

import asyncio
import os
from typing import Any

from ray.serve._private import logging_utils, replica, tracing_utils

from raydock_runtime.ray_internals.patches.stuck import silence

# None if no response was begun. Serve puts 499 or 408 over whatever was.
_UNANSWERED = (None, "499", "408")


def patch() -> None:
    record = replica.Replica._record_errors_and_metrics
    metrics = os.environ.get("RAY_enable_metrics_collection") != "0"  # noqa: SIM112

    def record_if_read(
        self: Any, error: BaseException | None, status: str | None, latency_ms: float, request: Any
    ) -> None:
        # Nothing tells how far a stream to another deployment got.
        unseen = request.is_streaming and not request.is_http_request
        if isinstance(error, asyncio.CancelledError) and status in _UNANSWERED and not unseen:
            silence.caller_gave_up(latency_ms / 1000, str(self._replica_id))
        else:
            silence.end()
        # Serve makes metrics and an access log line of each request, even with both switched off.
        drops = logging_utils.log_access_log_filter
        logged = any(drops not in handler.filters for handler in replica.logger.handlers)
        if metrics or logged or tracing_utils.is_span_recording():
            record(self, error, status, latency_ms, request)

    replica.Replica._record_errors_and_metrics = record_if_read
