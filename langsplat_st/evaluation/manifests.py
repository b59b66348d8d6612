"""Reads a data set's manifest from data_manifests/, and checks a folder against it."""

import logging
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import validated
from langsplat_st.support.toml_files import read_named

log = logging.getLogger(__name__)

_Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
_Place = Annotated[str, Field(pattern=r"^(\w+/)*\{scene\}$")]


class _Sources(BaseModel):
    hugging_face: str | None = None
    by_hand: str | None = None


class _Layout(BaseModel):
    capture: _Place
    labels: _Place
    label_file: str


class _SceneEntry(BaseModel):
    frames: list[int]
    queries: int


class Published(BaseModel):
    method: str
    source: str
    accuracy: dict[str, float]  # in percent, by scene and as "mean"
    miou: float | None = None


class Manifest(BaseModel):
    name: _Name
    licence: str
    photos: int
    sources: _Sources
    layout: _Layout
    scenes: dict[_Name, _SceneEntry] = Field(min_length=1)
    published: list[Published] = []

    def capture(self, root: Path, scene: str) -> Path:
        return root / self.layout.capture.format(scene=scene)

    def labels(self, root: Path, scene: str) -> Path:
        return root / self.layout.labels.format(scene=scene)

    def check(self, root: Path) -> None:
        """Checks the data set in `root`. A missing scene, labelled frame or photo raises `InputError`.

        A different total of queries or photos only logs a warning, because the manifest's totals are second hand.
        """
        photos = 0
        for scene, entry in self.scenes.items():
            capture, labels = read_capture(self.capture(root, scene)), read_labels(self.labels(root, scene))
            expected = {self.layout.label_file.format(frame=frame) for frame in entry.frames}
            if missing := sorted(expected - {label.path.name for label in labels}):
                raise InputError(f"{self.labels(root, scene)}: it lacks {', '.join(missing)}.")
            if missing := sorted(set(capture.cameras) - set(capture.photos)):
                raise InputError(
                    f"{capture.folder}: it lacks {len(missing)} of its photos, such as {missing[0]}."
                )
            labelled_views(labels, capture.cameras)
            photos += len(capture.photos)
            if (queries := sum(len(label.queries) for label in labels)) != entry.queries:
                log.warning("%s has %d queries, and the manifest expects %d.", scene, queries, entry.queries)
        if photos != self.photos:
            log.warning(
                "%s has %d posed photos, and the manifest expects %d.", self.name, photos, self.photos
            )


def load_manifest(name: str) -> Manifest:
    return validated(Manifest, read_named("data_manifests", name, "data set"), name)
