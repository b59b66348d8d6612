"""Splits the time of some work by stage, for those who ask. Otherwise a stage costs next to nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch


class _Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._device, self._stage, self._since = device, "", time.perf_counter()

    def switch(self, stage: str) -> str:
        """Returns the stage that was running."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        now, before = time.perf_counter(), self._stage
        if before:
            self.seconds[before] += now - self._since
        self._stage, self._since = stage, now
        return before


_running: ContextVar[_Stopwatch | None] = ContextVar("stopwatch", default=None)


@contextmanager
def recording(device: torch.device) -> Iterator[dict[str, float]]:
    """Collects seconds by stage. A stage inside another counts only for itself."""
    stopwatch = _Stopwatch(device)
    token = _running.set(stopwatch)
    try:
        yield stopwatch.seconds
    finally:
        _running.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    stopwatch = _running.get()
    outer = stopwatch.switch(name) if stopwatch else ""
    try:
        yield
    finally:
        if stopwatch:
            stopwatch.switch(outer)
