"""Builds visitors' splat files into scenes, one at a time, in the background."""

import logging
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from langsplat_st.app.library import Library
from langsplat_st.building.api import build
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.formats import limits
from langsplat_st.formats.splat_files import SUFFIXES
from langsplat_st.support.arrays import digest, file_digest
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError, LangSplatError
from langsplat_st.views.up import parse_up

log = logging.getLogger(__name__)

PRESETS = ("fast", "default", "quality")
MAX_BYTES, MAX_GAUSSIANS, MAX_SCENES = 2**31, 20_000_000, 100


class _Cancelled(LangSplatError):
    pass


@dataclass
class _Job:
    owner: str
    words: str = "Reading"
    done: float = 0.0
    stop: threading.Event = field(default_factory=threading.Event)

    def report(self, stage: str, done: float, detail: str) -> None:
        if self.stop.is_set():
            raise _Cancelled("Cancelled. Building the same file again goes on from here.")
        self.words, self.done = f"{stage}, {detail}" if detail else stage, done


class Uploads:
    """An owner is a secret that a visitor's browser keeps, so that it finds its build again after a reload."""

    def __init__(self, library: Library) -> None:
        self._library, self._lock = library, threading.Lock()
        self._job: _Job | None = None
        self._outcomes: RecentValues[str, dict[str, Any]] = RecentValues(256)

    def start(self, owner: str, file: Path | None, preset: str, up: str) -> None:
        """Returns at once. The same file and settings resume a cancelled build."""
        with self._lock:
            if self._job is None:
                self._job = _Job(owner)
                threading.Thread(target=self._run, args=(self._job, file, preset, up), daemon=True).start()
            elif self._job.owner != owner:
                self._end(owner, "Another scene was being built. Try again.", failed=True)

    def status(self, owner: str) -> dict[str, Any]:
        """The running build, if any, and how this owner's last one ended."""
        with self._lock:
            job, outcome = self._job, dict(self._outcomes.get(owner, lambda _: {})) or None
        if job is None:
            return {"running": False, "outcome": outcome}
        words = job.words if job.owner == owner else f"Another visitor's scene is being built: {job.words}"
        return {
            "running": True,
            "mine": job.owner == owner,
            "words": words,
            "done": job.done,
            "outcome": outcome,
        }

    def cancel(self, owner: str) -> None:
        if (job := self._job) and job.owner == owner:
            job.stop.set()

    def _run(self, job: _Job, file: Path | None, preset: str, up: str) -> None:
        name, failed = None, False
        try:
            name = self._build(job, file, preset, up.strip()[:100])
            words = f"Built {name}. It is in the list of scenes."
        except LangSplatError as error:
            words, failed = str(error), not isinstance(error, _Cancelled)
        except Exception:
            log.exception("The build of an upload failed.")
            words, failed = "The build failed. The server's terminal says why.", True
        with self._lock:
            self._end(job.owner, words, failed, name)
            self._job = None

    def _end(self, owner: str, words: str, failed: bool, scene: str | None = None) -> None:
        outcome = {"key": secrets.token_hex(8), "words": words, "failed": failed, "scene": scene}
        self._outcomes.get(owner, lambda _: {}).update(outcome)

    def _build(self, job: _Job, file: Path | None, preset: str, up: str) -> str:
        if self._library.why_read_only:
            raise InputError("This app is read-only, so it builds no scenes.")
        if file is None or preset not in PRESETS or file.suffix.lower() not in SUFFIXES:
            raise InputError(f"Upload a file that ends in {', '.join(SUFFIXES)}.")
        if len(self._library.names) >= MAX_SCENES:
            raise InputError(
                f"The app has its limit of {MAX_SCENES} scenes. Delete some from its folder of uploads."
            )
        if not file.is_file():
            raise InputError("That upload has expired. Upload the file again.")
        # Each up direction gets its own folder, so that a rebuild never replaces a scene that someone is looking at.
        key = digest({file_digest(file): parse_up(up).direction.numpy() if up else np.empty(0)})
        folder = self._library.places.uploads / f"{file_safe(file.stem) or 'scene'}-{key[:8]}-{preset}"
        device = self._library.device
        try:
            with limits.at_most(MAX_GAUSSIANS):
                build(
                    file,
                    folder,
                    preset=preset,
                    up=up or None,
                    overwrite=True,
                    device=device,
                    progress=job.report,
                )
            return self._library.add(folder)
        except InputError as error:
            # Visitors know the file by its own name, and need not see the server's paths.
            raise InputError(
                str(error).replace(str(file), file.name).replace(str(folder), file.stem)
            ) from error
