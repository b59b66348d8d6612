"""How long jobs report to whoever started them. One-off notes go through `logging` instead."""

from collections.abc import Callable

Progress = Callable[[str, float, str], None]
"""Takes the name of the stage, the share of it that is done (0 to 1) and a few words of detail."""


def silent(stage: str, done: float, detail: str) -> None:
    """The progress of a caller that does not want to know."""
