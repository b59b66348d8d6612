"""Where a build gets the masks and the embeddings of its views. The usual source is the two models."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from langsplat_st.building import model_jobs
from langsplat_st.building.settings import Settings
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera
from langsplat_st.models.masks import Masks, unpacked
from langsplat_st.models.model_files import ModelId
from langsplat_st.models.regions import Tile
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.jobs import JobRunner
from langsplat_st.support.progress import Progress, Tally

_CACHE_VERSION = 4  # raise it when the same picture, model and settings would give other masks or embeddings
_MASKS_PER_JOB = 16  # or tiles: a few seconds on two cores; a cancelled build stops after the current job

Views = Mapping[str, Callable[[], Picture]]
"""For each view's name, a function that loads or renders its picture. All the pictures would not fit in memory."""


class FeatureSource(Protocol):
    segmenter: ModelId | None
    embedder: ModelId

    def masks(self, views: Views, progress: Progress) -> Iterator[tuple[Camera, Masks]]:
        """The camera and the masks of each view, in order."""

    def embeddings(self, views: Views, wanted: Sequence[Tensor], progress: Progress) -> Tensor:
        """The embeddings [K,D] of selected masks. `wanted` has each view's mask indices, and rows follow that order."""


class ModelFeatures:
    """Runs SAM and the image-text model, and caches each result in the scene, so that a killed build resumes.

    A cache file's name is a hash of all its inputs, so a changed photo or setting never gets an old result.
    """

    segmenter: ModelId | None

    def __init__(self, scene: Path, settings: Settings, runner: JobRunner) -> None:
        self._folder, self._settings, self._runner = scene / "views", settings, runner
        self.segmenter = self._sam = model_jobs.find_segmenter(settings.segmenter)
        self.embedder, self._width, self.can_pool = model_jobs.find_embedder(settings.embedder.model)

    def masks(self, views: Views, progress: Progress) -> Iterator[tuple[Camera, Masks]]:
        tally, files = Tally(progress, "Segmenting", len(views), "views"), []

        def jobs() -> Iterator[tuple[Path, tuple]]:
            for load in views.values():
                picture = load()
                path = self._masks_path(picture)
                files.append((picture.camera, path))
                if cached(path):
                    tally.add(1)
                else:
                    yield path, (self._sam, self._settings.segmenter, picture.pixels)

        for path, found in self._runner.run(model_jobs.segment, jobs(), lambda _, done: tally.show(done)):
            write_arrays(path, found)
            tally.add(1)
        for camera, path in files:
            stored = read_arrays(path)
            yield camera, Masks(unpacked(stored["pixels"], camera.width), torch.from_numpy(stored["levels"]))

    def embeddings(self, views: Views, wanted: Sequence[Tensor], progress: Progress) -> Tensor:
        tally = Tally(progress, "Embedding", sum(map(len, wanted)), "masks")
        tables: dict[Path, Tensor] = {}  # by view: a row per mask, zero until that mask is embedded
        results: list[tuple[Path, Tensor]] = []

        def jobs() -> Iterator[tuple[tuple[Path, Tensor], tuple]]:
            for load, indices in zip(views.values(), wanted, strict=True):
                if not len(indices):
                    continue
                picture = load()
                masks = read_arrays(self._masks_path(picture))["pixels"]
                inputs = digest({"pixels": picture.pixels.numpy(), "masks": masks})
                recipe = self._settings.embedder.model_dump(exclude={"model"})
                path = self._path("embeddings", inputs, self.embedder, recipe)
                stored = cached(path)
                empty = torch.zeros(len(masks), self._width)
                rows = tables.setdefault(path, torch.from_numpy(stored["rows"]) if stored else empty)
                results.append((path, indices))
                missing = indices[~rows[indices].any(1)]
                tally.add(len(indices) - len(missing))
                for some in missing.split(_MASKS_PER_JOB) if len(missing) else ():
                    yield (
                        (path, some),
                        (self.embedder, self._settings.embedder, picture.pixels, masks[some.numpy()]),
                    )

        for (path, some), found in self._runner.run(model_jobs.embed_masks, jobs()):
            tables[path][some] = found
            write_arrays(path, {"rows": tables[path].numpy()})
            tally.add(len(some))
        return torch.cat([tables[path][indices] for path, indices in results])

    def pooled(self, views: Views, tiles: Sequence[Sequence[Tile]], progress: Progress) -> Tensor:
        """The embeddings [R,D] of each mask of each tile of each view, in that order."""

        def jobs() -> Iterator[tuple[str, int, tuple]]:
            for load, planned in zip(views.values(), tiles, strict=True):
                picture = load()
                masks = read_arrays(self._masks_path(picture))["pixels"]
                inputs = digest({"pixels": picture.pixels.numpy(), "masks": masks})
                for some in _batches(planned, _MASKS_PER_JOB):
                    yield f"{inputs} {some}", len(some), (picture.pixels, masks, some)

        return self._rows(
            "regions",
            model_jobs.embed_tiles,
            jobs(),
            Tally(progress, "Pooling", sum(map(len, tiles)), "tiles"),
        )

    def _rows(
        self, kind: str, function: Callable[..., Tensor], jobs: Iterable[tuple[str, int, tuple]], tally: Tally
    ) -> Tensor:
        """The joined results of jobs for the embedder. A job is its cache key, its item count and its arguments."""
        paths = []

        def missing() -> Iterator[tuple[tuple[Path, int], tuple]]:
            for key, count, arguments in jobs:
                paths.append(self._path(kind, key, self.embedder, {}))
                if cached(paths[-1]):
                    tally.add(count)
                else:
                    yield (paths[-1], count), (self.embedder, *arguments)

        for (path, count), rows in self._runner.run(function, missing()):
            write_arrays(path, {"rows": rows.numpy()})
            tally.add(count)
        return torch.cat([torch.from_numpy(read_arrays(path)["rows"]) for path in paths])

    def _masks_path(self, picture: Picture) -> Path:
        recipe = self._settings.segmenter.model_dump(exclude={"model"})
        return self._path("masks", digest({"pixels": picture.pixels.numpy()}), self._sam, recipe)

    def _path(self, kind: str, inputs: str, model: ModelId, recipe: dict) -> Path:
        key = hashlib.sha256(
            json.dumps([_CACHE_VERSION, inputs, model.sha256, recipe], sort_keys=True).encode()
        )
        return self._folder / f"{kind}-{key.hexdigest()[:24]}.safetensors"


def _batches(items: Sequence, size: int) -> list[Sequence]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def cached(path: Path) -> dict[str, np.ndarray]:
    """The arrays in a cache file, or an empty dict if the file is missing or damaged."""
    try:
        return read_arrays(path)
    except InputError:
        return {}
