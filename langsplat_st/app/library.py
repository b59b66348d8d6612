"""The scenes that an app serves, and where it keeps what visitors make."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
import torch

from langsplat_st.capture.labels import Label
from langsplat_st.evaluation.labelling import labels_for
from langsplat_st.scene import Scene
from langsplat_st.scene.names import distinct_names
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)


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
    ) -> None:
        """Opens the scenes, and attaches labels to those that they fit. It is an error if the labels fit no scene."""
        self.device, self.embedder, self.places = device, embedder, places or Places()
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

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            raise InputError(f"There is no scene {str(name)[:100]!r}.")
        return self._entries[name]

    def add(self, name: str, folder: Path) -> str:
        """Adds a scene, and returns its name, numbered if `name` was taken. Only one thread at a time may call this."""
        if known := [known for known, entry in self._entries.items() if entry.folder == folder]:
            return known[0]
        entry = Entry(folder, _warmed(Scene.open(folder, self.device)), {})
        name = f"{name} ({len(self._entries) + 1})" if name in self._entries else name
        # Replace the dict instead of changing it, because other threads may be reading it.
        self._entries = self._entries | {name: entry}
        return name


def _warmed(scene: Scene) -> Scene:
    """Runs one query, so that a missing model is reported at once and no visitor waits for the model to load."""
    scene.query("object", scene.first_view, spp=1, size=64).finding.instances()
    return scene
