"""Errors whose message is meant for the user. The front ends show them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class LangSplatError(Exception):
    """Something that the user can put right."""


class InputError(LangSplatError, ValueError):
    """A file, argument or query is wrong. The message names it and the cause."""


class SetupError(LangSplatError, RuntimeError):
    """The machine lacks something, such as a model or a CUDA library. The message says how to get it."""


@contextmanager
def about(source: object) -> Iterator[None]:
    """Turns a bare cause into a message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}.") from error
