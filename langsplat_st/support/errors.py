"""Errors whose message is meant for the user. The front ends show them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class LangSplatError(Exception):
    """Base class of the errors that a user can fix. Catch it to handle both `InputError` and `SetupError`."""


class InputError(LangSplatError, ValueError):
    """A file, argument or query is invalid.

    The message names the input and says what is wrong with it. This error is also a `ValueError`.
    """


class SetupError(LangSplatError, RuntimeError):
    """The machine lacks something that is needed, such as a model, a program or a CUDA library.

    The message says what is missing and how to get it. This error is also a `RuntimeError`.
    """


def not_utf8(error: UnicodeDecodeError) -> str:
    """What to tell the user about a text file that could not be decoded."""
    line = error.object.count(b"\n", 0, error.start) + 1
    return f"line {line} is not UTF-8 text. Save the file as UTF-8"


@contextmanager
def about(source: object) -> Iterator[None]:
    """Rewrites the message of any InputError raised in the block as "source: message.", to name the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}.") from error
