"""Progress callbacks for long-running work. One-off messages go through `logging` instead."""

from collections.abc import Callable

Progress = Callable[[str, float, str], None]
"""Takes the name of the stage, the share of it that is done (0 to 1) and a few words of detail."""


def silent(stage: str, done: float, detail: str) -> None:
    """A progress callback that does nothing."""


class Tally:
    """Reports a stage that consists of a known number of items, such as "views"."""

    def __init__(self, progress: Progress, stage: str, total: int, items: str) -> None:
        self._progress, self._stage, self._total, self._items, self._done = progress, stage, total, items, 0
        self.show()

    def add(self, count: int) -> None:
        self._done += count
        self.show()

    def show(self, partly: float = 0) -> None:
        """`partly` is the share of the current item that is done."""
        share = (self._done + partly) / max(self._total, 1)
        self._progress(self._stage, share, f"{self._done} of {self._total} {self._items}")
