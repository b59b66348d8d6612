"""Measures how long each named stage of some work takes. Outside `recording`, a stage costs almost nothing."""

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
        """Starts timing `stage`, and returns the name of the stage that was running before."""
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
    """Yields a dict that collects the seconds spent in each stage.

    Time in a nested stage is not counted toward the enclosing stage. Stages marked `fine` are timed separately only if
    `fine` is also set here.
    """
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
    """Moves `seconds` from the running stage to the fine stage `name`, which was timed elsewhere (in a kernel)."""
    if (stopwatch := _running.get()) and stopwatch.fine and seconds:
        stopwatch.move(name, seconds)
