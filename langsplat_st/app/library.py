"""The scenes that an app serves, and where it keeps what visitors make."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import torch

from langsplat_st.capture.labels import Label
from langsplat_st.evaluation.labelling import labels_for
from langsplat_st.scene import Scene, storage
from langsplat_st.scene.names import distinct_names
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

_OPEN_UPLOADS = 4


@dataclass(frozen=True)
class Places:
    """The folders that the app reads and writes. All come from the command line; the browser never names a path."""

    labels: Path | None = None
    runs: Path = Path("runs")
    uploads: Path = field(default_factory=lambda: platformdirs.user_data_path("langsplat_st") / "scenes")


@dataclass(frozen=True)
class Entry:
    folder: Path
    scene: Scene
    labels: dict[str, Label]  # by view


class Library:
    def __init__(
        self,
        folders: Sequence[Path],
        device: torch.device,
        embedder: str | None = None,
        places: Places | None = None,
        read_only: bool = False,
    ) -> None:
        """Opens the scenes, and attaches labels to those that they fit. It is an error if the labels fit no scene.

        Scenes that were uploaded earlier are listed too, and opened when they are asked for.
        """
        self.device, self.embedder, self.places = device, embedder, places or Places()
        self.why_read_only = "This app is read-only." if read_only else None
        self._entries: dict[str, Entry] = {}
        misfits = []
        for name, folder in zip(distinct_names(f.resolve().name for f in folders), folders, strict=True):
            scene, labels = _warmed(Scene.open(folder, device, embedder)), []
            try:
                labels = labels_for(scene.header, self.places.labels) if self.places.labels else []
            except InputError as error:
                misfits.append(error)
            self._entries[name] = Entry(
                folder, scene, {label.view_among(scene.cameras): label for label in labels}
            )
        if len(misfits) == len(self._entries):
            raise misfits[0]
        for misfit in misfits:
            log.warning("%s", misfit)
        self._uploads: dict[str, Path] = {}
        self._opened: RecentValues[Path, Entry] = RecentValues(_OPEN_UPLOADS)
        self._opening = threading.Lock()
        for manifest in sorted(
            self.places.uploads.glob(f"*/{storage.MANIFEST}"), key=lambda p: p.stat().st_mtime
        ):
            try:
                self.add(manifest.parent)
            except InputError as error:
                log.warning("An uploaded scene is left out. %s", error)

    @property
    def names(self) -> list[str]:
        return [*self._entries, *self._uploads]

    def __getitem__(self, name: str) -> Entry:
        if name in self._entries:
            return self._entries[name]
        if name not in self._uploads:
            raise InputError(f"There is no scene {str(name)[:100]!r}.")
        try:
            with self._opening:
                return self._opened.get(
                    self._uploads[name], lambda at: Entry(at, Scene.open(at, self.device), {})
                )
        except InputError as error:
            raise InputError(str(error).replace(str(self._uploads[name]), name)) from error

    def add(self, folder: Path) -> str:
        """Lists an uploaded scene by its file's name, numbered if that is taken. One thread at a time may call this."""
        folders = {name: entry.folder for name, entry in self._entries.items()} | self._uploads
        if known := [name for name, at in folders.items() if at.resolve() == folder.resolve()]:
            return known[0]
        name = distinct_names([*folders, storage.read_header(folder).origin.source[:200]])[-1]
        # Replace the dict instead of changing it, because other threads may be reading it.
        self._uploads = self._uploads | {name: folder}
        return name


def _warmed(scene: Scene) -> Scene:
    """Runs one query, so that a missing model is reported at once and no visitor waits for the model to load."""
    if scene.encoder.model.exists:
        scene.query("object", scene.first_view, spp=1, size=64).finding.instances()
    return scene
