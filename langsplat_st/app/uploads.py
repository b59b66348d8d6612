"""Builds visitors' splat files into scenes, one at a time."""

import logging
import threading
from pathlib import Path

import numpy as np

from langsplat_st.app.library import Library
from langsplat_st.building.api import build
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.formats.splat_files import SUFFIXES, load_splats
from langsplat_st.support.arrays import digest, file_digest
from langsplat_st.support.errors import InputError, LangSplatError
from langsplat_st.support.progress import Progress
from langsplat_st.views.up import parse_up

log = logging.getLogger(__name__)

PRESETS = ("fast", "default", "quality")
MAX_BYTES, MAX_GAUSSIANS, MAX_SCENES = 2**31, 20_000_000, 24


class Cancelled(LangSplatError):
    pass


class Uploads:
    def __init__(self, library: Library) -> None:
        self._library, self._busy = library, threading.Lock()
        self._owner: str | None = None
        self._stop = threading.Event()

    def build(self, owner: str, file: Path, preset: str, up: str, progress: Progress) -> str:
        """Builds a scene and returns its name. A call with the same file and settings resumes a cancelled build."""
        if preset not in PRESETS or file.suffix.lower() not in SUFFIXES:
            raise InputError(
                f"Upload a file that ends in {', '.join(SUFFIXES)}, and choose one of the presets."
            )
        if len(self._library.names) >= MAX_SCENES:
            raise InputError(f"The app already has {MAX_SCENES} scenes, which is its limit.")
        if not file.is_file():
            raise InputError("That upload has expired. Upload the file again.")
        # Each up direction gets its own folder, so that a rebuild never replaces a scene that someone is looking at.
        name, up = file_safe(file.stem) or "scene", up.strip()[:100]
        key = digest({file_digest(file): parse_up(up).direction.numpy() if up else np.empty(0)})
        folder = self._library.places.uploads / f"{name}-{key[:8]}-{preset}"
        if not self._busy.acquire(blocking=False):
            raise InputError("Another scene is being built. Try again when it is done.")

        def report(stage: str, done: float, detail: str) -> None:
            if self._stop.is_set():
                raise Cancelled("Cancelled. Building the same file again goes on from here.")
            progress(stage, done, detail)

        self._owner, self._stop = owner, threading.Event()
        try:
            if len(load_splats(file)) > MAX_GAUSSIANS:
                raise InputError(f"{file}: the app builds scenes of up to {MAX_GAUSSIANS:,} Gaussians.")
            build(
                file,
                folder,
                preset=preset,
                up=up or None,
                overwrite=True,
                device=self._library.device,
                progress=report,
            )
            log.info("Built an uploaded scene. To open it again: langsplat-st app %s", folder)
            return self._library.add(name, folder)
        except InputError as error:
            # Visitors know the file by its own name, and need not see the server's paths.
            raise InputError(str(error).replace(str(file), file.name).replace(str(folder), name)) from error
        finally:
            self._owner = None
            self._busy.release()

    def cancel(self, owner: str) -> None:
        """Stops the running build, if `owner` started it."""
        if owner == self._owner:
            self._stop.set()
