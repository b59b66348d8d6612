"""Splits the time of some work by stage, for those who ask. Otherwise a stage costs next to nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import torch


class _Stopwatch:
    def __init__(self, device: torch.device, fine: bool) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.fine, self._device, self._stage, self._since = fine, device, "", time.perf_counter()

    def move(self, stage: str, seconds: float) -> None:
        self.seconds[stage] += seconds
        self._since += seconds

    def switch(self, stage: str) -> str:
        """Returns the stage that was running."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        now, before = time.perf_counter(), self._stage
        if before:
            self.seconds[before] += now - self._since
        self._stage, self._since = stage, now
        return before

    @contextmanager
    def running(self, stage: str) -> Iterator[None]:
        outer = self.switch(stage)
        try:
            yield
        finally:
            self.switch(outer)


_running: ContextVar[_Stopwatch | None] = ContextVar("stopwatch", default=None)
_UNTIMED = nullcontext()


@contextmanager
def recording(device: torch.device, fine: bool = False) -> Iterator[dict[str, float]]:
    """Collects seconds by stage. A stage inside another counts only for itself. Fine ones count if asked for."""
    stopwatch = _Stopwatch(device, fine)
    token = _running.set(stopwatch)
    try:
        yield stopwatch.seconds
    finally:
        _running.reset(token)


def stage(name: str, fine: bool = False) -> AbstractContextManager[None]:
    stopwatch = _running.get()
    return _UNTIMED if stopwatch is None or (fine and not stopwatch.fine) else stopwatch.running(name)


def credit(name: str, seconds: float) -> None:
    """Gives a fine stage, which was timed elsewhere, that much of the running stage's time."""
    if (stopwatch := _running.get()) and stopwatch.fine and seconds:
        stopwatch.move(name, seconds)
