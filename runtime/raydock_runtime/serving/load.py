"""Logs how many requests are under way. A metric filter turns that into what hosts scale on."""

import json
from collections.abc import Callable
from statistics import fmean

from raydock_runtime import contract

_SAMPLE_EVERY_S = 2
_SAMPLES_A_LINE = 15


class LoadLog:
    def __init__(self) -> None:
        self._samples: list[int] = []
        self._next_sample = 0.0

    def observe(self, now: float, count: Callable[[], int]) -> None:
        if now < self._next_sample:
            return
        self._next_sample = now + _SAMPLE_EVERY_S
        self._samples.append(count())
        if len(self._samples) == _SAMPLES_A_LINE:
            line = json.dumps({contract.LOAD_FIELD: round(fmean(self._samples), 2)})
            print(f"{line}\n", end="", flush=True)
            self._samples.clear()
