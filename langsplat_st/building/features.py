"""Where a build gets the masks and the embeddings of its views. The usual source is the two models."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from langsplat_st.building import model_jobs
from langsplat_st.building.model_jobs import Packed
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

_CACHE_VERSION = 5  # raise it when the same picture, model and settings would give other masks or embeddings
_MASKS_PER_JOB = 32  # or tiles: a few seconds on two cores; a cancelled build stops after the current job
_KINDS = ("encoding", "masks", "embeddings", "regions")  # of cache files

Views = Mapping[str, Callable[[], Picture]]
"""For each view's name, a function that loads or renders its picture. All the pictures would not fit in memory."""


class FeatureSource(Protocol):
    segmenter: ModelId | None
    embedder: ModelId

    def masks(self, views: Views, progress: Progress) -> Iterator[tuple[Camera, Masks]]:
        """The camera and the masks of each view, in order."""

    def embeddings(self, views: Views, wanted: Sequence[Tensor], progress: Progress) -> Tensor:
        """The embeddings [K,D] of selected masks. `wanted` has each view's mask indices, and rows follow that order."""


class Asking(NamedTuple):
    """What to ask SAM about one view."""

    name: str
    picture: Picture
    # Either [h,w], which marks the plain surfaces and asks for all masks; or rough masks [B,h,w] to be outlined.
    guide: Tensor
    scale: float = 1.0  # multiplies the size that SAM sees


class ModelFeatures:
    """Runs SAM and the image-text model, and caches each result in the scene, so that a killed build resumes.

    A cache file's name is a hash of all its inputs, so a changed photo or setting never gets an old result. A view's
    masks are numbered in the order in which they were asked for.
    """

    segmenter: ModelId | None

    def __init__(self, scene: Path, settings: Settings, runner: JobRunner) -> None:
        self._folder, self._settings, self._runner = scene / "views", settings, runner
        self.segmenter = self._sam = model_jobs.find_segmenter(settings.segmenter.model)
        self.embedder, self.width, self.can_pool = model_jobs.find_embedder(settings.embedder.model)
        self._mask_files = defaultdict[str, list[Path]](list)  # by view
        self._used = set[Path]()

    def masks(self, views: Views, progress: Progress) -> Iterator[tuple[Camera, Masks]]:
        askings = (Asking(name, load(), torch.zeros(1, 1, dtype=torch.bool)) for name, load in views.items())
        return self.asked(askings, Tally(progress, "Segmenting", len(views), "views"))

    def asked(
        self, askings: Iterable[Asking], tally: Tally, outlines: bool = False
    ) -> Iterator[tuple[Camera, Masks]]:
        """The camera and the new masks of each view, in order. With `outlines`, the guides are rough masks."""
        files = []

        def jobs() -> Iterator[tuple[tuple[Path, Path | None], tuple]]:
            for name, picture, guide, scale in askings:
                settings = self._settings.segmenter
                settings = settings.model_copy(update={"size": round(scale * settings.size)})
                pixels = digest({"pixels": picture.pixels.numpy()})
                recipe = settings.model_dump(exclude={"model"})
                path = self._path("masks", self._sam, pixels, recipe, digest({"guide": guide.numpy()}))
                files.append((picture.camera, path))
                self._mask_files[name].append(path)
                if cached(path):
                    tally.add(1)
                    continue
                encoded = self._path("encoding", self._sam, pixels, settings.size)
                encoding = {key: torch.from_numpy(values) for key, values in cached(encoded).items()}
                yield (
                    (path, None if encoding else encoded),
                    (self._sam, settings, picture.pixels, encoding, guide),
                )

        job = model_jobs.outline if outlines else model_jobs.segment
        for (path, encoded), (found, encoding) in self._runner.run(
            job, jobs(), lambda _, done: tally.show(done)
        ):
            if encoded and encoding:
                write_arrays(encoded, {key: values.numpy() for key, values in encoding.items()})
            write_arrays(path, found)
            tally.add(1)
        for camera, path in files:
            yield camera, unpacked(read_arrays(path))

    def embeddings(self, views: Views, wanted: Sequence[Tensor], progress: Progress) -> Tensor:
        def jobs() -> Iterator[tuple[int, Tensor, Packed, Any]]:
            for (name, load), indices in zip(views.items(), wanted, strict=True):
                for pixels, masks, some in self._batches(name, load, indices.tolist()):
                    yield len(some), pixels, _picked(masks, some), self._settings.embedder

        tally = Tally(progress, "Embedding", sum(map(len, wanted)), "masks")
        return self._rows("embeddings", model_jobs.embed_masks, jobs(), tally)

    def pooled(self, views: Views, tiles: Sequence[Sequence[Tile]], progress: Progress) -> Tensor:
        """The embeddings [R,D] of each mask of each tile of each view, in that order."""

        def jobs() -> Iterator[tuple[int, Tensor, Packed, Any]]:
            for (name, load), planned in zip(views.items(), tiles, strict=True):
                for pixels, masks, some in self._batches(name, load, planned):
                    used = sorted({mask for tile in some for mask in tile.masks})
                    renumbered = [Tile(tile.box, [used.index(mask) for mask in tile.masks]) for tile in some]
                    yield len(some), pixels, _picked(masks, used), renumbered

        tally = Tally(progress, "Pooling", sum(map(len, tiles)), "tiles")
        return self._rows("regions", model_jobs.embed_tiles, jobs(), tally)

    def tidy(self) -> None:
        """Removes the cache files that a repeat of this build would not read: encodings, and older builds' files."""
        for kind in _KINDS:
            for path in self._folder.glob(f"{kind}-{'[0-9a-f]' * 24}.*"):
                if kind == "encoding" or path not in self._used:
                    path.unlink()

    def _batches(
        self, name: str, load: Callable[[], Picture], items: Sequence
    ) -> Iterator[tuple[Tensor, Packed, Sequence]]:
        """A view's picture and all its masks, with each job's share of the items."""
        if not items:
            return
        pixels, files = load().pixels, [read_arrays(path) for path in self._mask_files[name]]
        masks = files[0] | {
            key: np.concatenate([file[key] for file in files]) for key in ("pixels", "levels")
        }
        for first in range(0, len(items), _MASKS_PER_JOB):
            yield pixels, masks, items[first : first + _MASKS_PER_JOB]

    def _rows(
        self,
        kind: str,
        function: Callable[..., Tensor],
        jobs: Iterable[tuple[int, Tensor, Packed, Any]],
        tally: Tally,
    ) -> Tensor:
        """The joined results of jobs for the embedder. A job is its item count, and then the function's arguments."""
        paths = []

        def missing() -> Iterator[tuple[tuple[Path, int], tuple]]:
            for count, pixels, masks, options in jobs:
                inputs = digest({"picture": pixels.numpy()} | masks)
                paths.append(self._path(kind, self.embedder, inputs, repr(options)))
                if cached(paths[-1]):
                    tally.add(count)
                else:
                    yield (paths[-1], count), (self.embedder, pixels, masks, options)

        for (path, count), rows in self._runner.run(function, missing()):
            write_arrays(path, {"rows": rows.half().numpy()})
            tally.add(count)
        return torch.cat([torch.from_numpy(read_arrays(path)["rows"]) for path in paths]).float()

    def _path(self, kind: str, model: ModelId, *inputs: object) -> Path:
        key = hashlib.sha256(json.dumps([_CACHE_VERSION, model.sha256, inputs], sort_keys=True).encode())
        path = self._folder / f"{kind}-{key.hexdigest()[:24]}.{'npz' if kind == 'masks' else 'safetensors'}"
        self._used.add(path)
        return path


def _picked(masks: Packed, indices: Sequence[int]) -> Packed:
    return masks | {key: masks[key][list(indices)] for key in ("pixels", "levels")}


def cached(path: Path) -> dict[str, np.ndarray]:
    """The arrays in a cache file, or an empty dict if the file is missing or damaged."""
    try:
        return read_arrays(path)
    except InputError:
        return {}
