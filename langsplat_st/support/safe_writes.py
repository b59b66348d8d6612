"""Atomic writes: a file is either written completely or left unchanged."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from langsplat_st.support.errors import InputError

PARTIAL_PREFIX = ".partial-"


def require_writable(path: Path) -> None:
    """Raises InputError if no file can be written at `path`. Call it before long work, to fail early."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: a file cannot be written here.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same file name, and moves it to `path` if the block raises no error.

    The temporary path is in a folder of its own, so any temporary files that a library puts beside it are removed too.
    """
    partial = path.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(8)}") / path.name
    try:
        partial.parent.mkdir(parents=True)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
    finally:
        shutil.rmtree(partial.parent, ignore_errors=True)


def unused_folder(parent: Path) -> Path:
    """Returns a new, timestamped folder path in `parent`, so that one run never overwrites another."""
    stamp = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    candidates = (parent / (f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    return next(folder for folder in candidates if not folder.exists())


def run_folder(output: Path) -> Path:
    """`output` if it is new or empty, and otherwise a new folder inside it."""
    return unused_folder(output) if output.is_dir() and any(output.iterdir()) else output


def write_file(path: Path, contents: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents.encode() if isinstance(contents, str) else contents)
