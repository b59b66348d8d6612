"""Atomic writes: a file is either written completely or left unchanged.

The step that puts a file in place is also the one that refuses to replace another, so no race gets past it.
"""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from langsplat_st.support.errors import InputError

_SCRATCH = re.compile(r"\.partial-[0-9a-f]{16}.*")
_LOCK = ".lock"
_SECONDS_TO_LOCK = 60  # far longer than a live process takes between creating a scratch folder and locking it
_TO_REPLACE = "Choose another name, or replace it with `overwrite=True`."


def require_writable(path: Path, overwrite: bool = True) -> None:
    """Raises InputError if no file can be written at `path`, or if one is there and may not be replaced.

    Call it before long work, to fail early.
    """
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: a file cannot be written here.")
    if not overwrite and os.path.lexists(path):
        raise _exists(path, _TO_REPLACE)


def _exists(path: Path, advice: str) -> InputError:
    return InputError(f"{path}: this file already exists. {advice}")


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
    """Files that belong together. When the `with` block ends without an error, either all are put in place or none.

    Without `overwrite`, a file that is in the way by then raises InputError, whose message ends with `advice`.
    """

    def __init__(self, overwrite: bool, advice: str = _TO_REPLACE) -> None:
        self._overwrite, self._advice = overwrite, advice
        self._cleanup = ExitStack()
        self._scratch: dict[Path, Path] = {}  # by the folder that it is in
        self._written: dict[Path, Path] = {}

    @contextmanager
    def file(self, path: Path) -> Iterator[Path]:
        """Yields a temporary path to write to, with the same file name as `path`."""
        with _naming(path):
            if path.parent not in self._scratch:
                self._scratch[path.parent] = self._cleanup.enter_context(scratch_folder(path.parent))
            partial = self._scratch[path.parent] / path.name
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        self._written[path] = partial

    def write(self, path: Path, contents: str | bytes) -> None:
        with self.file(path) as partial:
            partial.write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        with self._cleanup, ExitStack() as undo:
            for path, partial in self._written.items() if kind is None else ():
                with _naming(path):
                    self._place(partial, path, undo)
            undo.pop_all()

    def _place(self, partial: Path, path: Path, undo: ExitStack) -> None:
        """Moves `partial` to `path`, and tells `undo` how to take that back."""
        if not self._overwrite:
            try:
                _move_to_new_name(partial, path)
            except FileExistsError as error:
                raise _exists(path, self._advice) from error
            undo.callback(path.unlink)
        elif len(self._written) > 1 and (path.is_symlink() or path.is_file()):
            old = partial.parent.with_name(f"old-{secrets.token_hex(8)}")
            try:
                os.link(path, old, follow_symlinks=False)
            except OSError:  # the file system has no hard links
                path.rename(old)
            undo.callback(old.replace, path)
            partial.replace(path)
        else:
            partial.replace(path)
            undo.callback(path.unlink)


def _move_to_new_name(partial: Path, path: Path) -> None:
    """Raises FileExistsError if the name is taken. Of several processes that try at once, exactly one succeeds."""
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:  # FAT and many network drives have no hard links, so an empty file claims the name
        path.touch(exist_ok=False)
        with ExitStack() as undo:
            undo.callback(path.unlink)
            partial.replace(path)
            undo.pop_all()


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a temporary path with the same file name, and moves it to `path` if the block raises no error."""
    with WriteBatch(overwrite) as batch, batch.file(path) as partial:
        yield partial


def replacing(path: Path) -> AbstractContextManager[Path]:
    """`writing`, for this program's own files, such as those of a cache or a scene."""
    return writing(path, overwrite=True)


def write_file(path: Path, contents: str | bytes, overwrite: bool = True) -> None:
    with WriteBatch(overwrite) as batch:
        batch.write(path, contents)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
