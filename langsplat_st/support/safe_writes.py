"""Atomic writes: a file is either written completely or left unchanged."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from langsplat_st.support.errors import InputError

_SCRATCH = re.compile(r"\.partial-[0-9a-f]{16}.*")
_LOCK = ".lock"
_SECONDS_TO_LOCK = 60  # far longer than a live process takes between creating a scratch folder and locking it


def require_writable(path: Path, overwrite: bool = True) -> None:
    """Raises InputError if no file can be written at `path`, or if one is there and may not be replaced.

    Call it before long work, to fail early.
    """
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: a file cannot be written here.")
    if not overwrite and os.path.lexists(path):
        raise InputError(
            f"{path}: this file already exists. Choose another name, or replace it with `overwrite=True`."
        )


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a hidden, empty folder in `parent`, and removes it afterwards.

    A killed process cannot remove its folder, but it does release the folder's lock. So this first removes any
    scratch folder in `parent` whose lock is free.
    """
    remove_abandoned(parent)
    folder = parent / f".partial-{secrets.token_hex(8)}"
    try:
        folder.mkdir(parents=True)
        with FileLock(folder / _LOCK):
            (folder / "files").mkdir()
            yield folder / "files"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    """Removes the scratch folders that killed processes left in `parent`."""
    for path in parent.glob(".partial-*"):
        with suppress(OSError):  # the lock is held, or the folder is another user's, or it has just gone
            is_settled = (path / "files").exists() or time.time() - path.stat().st_mtime > _SECONDS_TO_LOCK
            if not (_SCRATCH.fullmatch(path.name) and is_settled):
                continue
            if not path.is_dir():
                path.unlink()
                continue
            with FileLock(path / _LOCK).acquire(blocking=False):
                shutil.rmtree(path)


class WriteBatch:
    """Files that belong together. When the `with` block ends without an error, they all replace their old versions."""

    def __init__(self) -> None:
        self._scratch = ExitStack()
        self._written: dict[Path, Path] = {}

    @contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        """Yields a temporary path to write to, with the same file name as `path`."""
        with _naming(path):
            partial = self._scratch.enter_context(scratch_folder(path.parent)) / path.name
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        self._written[path] = partial

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._scratch:
            for path, partial in self._written.items() if kind is None else ():
                with _naming(path):
                    partial.replace(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same file name, and moves it to `path` if the block raises no error."""
    with WriteBatch() as batch, batch.file(path) as partial:
        yield partial


def write_file(path: Path, contents: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents.encode() if isinstance(contents, str) else contents)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
