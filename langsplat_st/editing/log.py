"""The file in which a scene keeps its edits. docs/scene-format.md describes it.

An editor locks the file, reads it, and replaces it in one step. So a kill, a full disk or another editor loses nothing.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock, Timeout
from pydantic import BaseModel
from scipy.spatial import KDTree

from langsplat_st.editing.edits import Edit, Piece
from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated
from langsplat_st.support.safe_writes import write_file

FILE = "edits.json"
_SECONDS_TO_WAIT = 60

Edits = tuple[Edit, ...]


class _Logs(BaseModel):
    version: Literal[1]
    logs: dict[str, Edits]  # by the hash of the geometry whose rows they name


class Log:
    """The edits of one set of `count` Gaussians. With no folder, they are kept only in memory."""

    def __init__(self, folder: Path | None, geometry: Callable[[], str], count: int) -> None:
        self.folder, self._hash, self._count = folder, geometry, count
        self._stamp: tuple[int, ...] | None = None
        self._is_changing = False
        self.edits: Edits = ()  # to be set only while `changing`

    @cached_property
    def geometry(self) -> str:
        return self._hash()

    def read(self) -> Edits:
        """The file is read only if it has changed."""
        if self.folder and not self._is_changing and (stamp := _stamp(self.folder)) != self._stamp:
            known = {edit.key: edit for edit in self.edits}
            stored = _stored(self.folder).get(self.geometry, ())
            self.edits = tuple(known.get(edit.key) or self._checked(edit) for edit in stored)
            self._stamp = stamp
        return self.edits

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keeps other editors out. Afterwards `edits` is saved, or on an error, put back. Blocks may be nested."""
        if self._is_changing:
            yield
            return
        with locked(self.folder) if self.folder else nullcontext():
            self._stamp = ()  # two writes may have the same date and size
            before, self._is_changing = self.read(), True
            try:
                yield
                if self.folder and self.edits != before:
                    _store(self.folder, self.geometry, self.edits)
            except BaseException:
                self.edits = before
                raise
            finally:
                self._is_changing = False

    def _checked(self, edit: Edit) -> Edit:
        try:
            if all(piece.rows[-1] < self._count for piece in (*edit.things, *edit.carried)):
                return edit
        except (ValueError, IndexError, zlib.error):
            pass
        raise InputError(f"{self.folder}/{FILE}: it is damaged, for an edit's Gaussians are not the scene's.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / f".{FILE}.lock").acquire(_SECONDS_TO_WAIT)
    except Timeout as error:
        raise InputError(f"{folder}: another program has kept this scene's edits locked.") from error
    except OSError as error:
        raise InputError(
            f"{folder}: the scene cannot be edited, for its folder cannot be written ({error.strerror}). "
            "Copy the folder somewhere else, and edit the copy."
        ) from error
    with lock:
        yield


def count_for(folder: Path, geometry: str) -> int:
    return len(_stored(folder).get(geometry, ()))


def carry_over(folder: Path, old: Splats, old_geometry: str, new: Splats, new_geometry: str) -> None:
    """Copies the edits to other splats of the same place. Each new Gaussian goes with the nearest old one."""
    before, after = (splats.with_offset(new.offset).means.nan_to_num().numpy() for splats in (old, new))
    nearest, is_in = KDTree(before).query(after, eps=0.5, workers=-1)[1], np.zeros(len(old), bool)

    def moved(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
        found = []
        for piece in pieces:
            is_in[:], is_in[piece.rows] = False, True
            if len(rows := np.flatnonzero(is_in[nearest])):
                found.append(Piece.of(rows, piece.id, piece.name, piece.kind))
        return tuple(found)

    edits = [
        edit.model_copy(update={"things": things, "carried": moved(edit.carried)})
        for edit in _stored(folder).get(old_geometry, ())
        if (things := moved(edit.things)) or not edit.things
    ]
    _store(folder, new_geometry, tuple(edits))


def _stamp(folder: Path) -> tuple[int, ...] | None:
    try:
        facts = (folder / FILE).stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


def _stored(folder: Path) -> dict[str, Edits]:
    path = folder / FILE
    return validated(_Logs, read_json(path), path).logs if path.exists() else {}


def _store(folder: Path, geometry: str, edits: Edits) -> None:
    logs = _Logs(version=1, logs=_stored(folder) | {geometry: edits})
    write_file(folder / FILE, logs.model_dump_json(indent=1, exclude_defaults=True))
