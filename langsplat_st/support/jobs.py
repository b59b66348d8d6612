"""Runs independent jobs, one after another in this process or side by side on a Ray cluster.

A job is a plain function. It takes a `Worker` and then its own arguments, which must be picklable.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Protocol, TypeVar

import torch

Key = TypeVar("Key")
Result = TypeVar("Result")


def ignore(*progress: object) -> None:
    """A progress callback that does nothing."""


class Worker:
    """The per-process state that a job receives: the device, a progress callback and a cached model."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.report: Callable[[float], None] = ignore  # called with the fraction of the job that is done
        self._loaded: tuple[tuple, Any] | None = None

    def model(self, make: Callable[..., Result], *arguments: object) -> Result:
        """Returns `make(*arguments)`, cached between jobs. Only the latest model is kept, as models are large."""
        if self._loaded is None or self._loaded[0] != (make, arguments):
            self._loaded = None  # frees the old model before the new one loads
            self._loaded = (make, arguments), make(*arguments)
        return self._loaded[1]


class JobRunner(Protocol):
    def run(
        self,
        function: Callable[..., Result],
        jobs: Iterable[tuple[Key, tuple]],
        report: Callable[[Key, float], None] = ignore,
    ) -> Iterator[tuple[Key, Result]]:
        """Calls `function(worker, *arguments)` for each (key, arguments), and yields (key, result) as each ends.

        `report(key, fraction done)` is called only for jobs that run in this process.
        """


class SerialRunner:
    def __init__(self, device: torch.device) -> None:
        self._worker = Worker(device)

    def run(
        self,
        function: Callable[..., Result],
        jobs: Iterable[tuple[Key, tuple]],
        report: Callable[[Key, float], None] = ignore,
    ) -> Iterator[tuple[Key, Result]]:
        for key, arguments in jobs:
            self._worker.report = partial(report, key)
            self._worker.report(0)
            yield key, function(self._worker, *arguments)
