"""Tells Serve's autoscaler how many requests wait in HAProxy, on the schedule of Serve's proxy."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from raydock_runtime.ray_internals import controller


class Backlog:
    def __init__(self, application: str, deployment: str, autoscaling: Mapping[str, Any]) -> None:
        self._names = application, deployment
        self._look_back = autoscaling["look_back_period_s"]
        self._report_every = autoscaling["metrics_interval_s"]
        self._sample_every = min(
            self._look_back / controller.SAMPLES_PER_LOOK_BACK, self._report_every
        )
        self._samples: deque[tuple[float, int]] = deque()
        self._reported_at = 0.0

    def observe(self, waiting: int, *, has_replica: bool) -> None:
        now = time.time()
        sampled_at, sampled = self._samples[-1] if self._samples else (0.0, 0)
        # The first request for a deployment with no replica does not wait for the schedule.
        wakes = waiting and not sampled and not has_replica
        if wakes or now - sampled_at >= self._sample_every:
            self._samples.append((now, waiting))
            while self._samples[0][0] < now - self._look_back:
                self._samples.popleft()
        if wakes or now - self._reported_at >= self._report_every:
            controller.report_queue(*self._names, self._samples)
            self._reported_at = now
