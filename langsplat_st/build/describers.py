"""Where a view's masks and embeddings come from, and the usual source: the models, through the scene's cache."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from langsplat_st.build import model_jobs
from langsplat_st.build.settings import Settings
from langsplat_st.cluster import Cluster
from langsplat_st.errors import InputError
from langsplat_st.formats.arrays import digest, read_arrays, write_arrays
from langsplat_st.formats.photos import Picture
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.masks import Masks, packed, unpacked
from langsplat_st.language.model_files import ModelId
from langsplat_st.language.segmenter import Segmenter

_RECIPE = 3  # raise it when the same picture, model and settings would give other masks or embeddings

_MASKS_BETWEEN_SAVES = 16  # a few seconds on two cores, which is also how long a cancelled build goes on

Report = Callable[[float], None]


class Describer(Protocol):
    segmenter: ModelId | None
    embedder: ModelId

    def masks(self, view: str, picture: Picture, report: Report) -> Masks: ...

    def embeddings(self, view: str, picture: Picture, wanted: Tensor, report: Report) -> Tensor:
        """[K,D], for the indices [K] of some of the view's masks; at least one."""

    def words(self, texts: list[str]) -> Tensor | None:
        """[T,D], if the text model is at hand."""

    def expect_masks(self, pictures: Iterable[Picture], finished: Callable[[], None]) -> None:
        """Hears of all the calls to come, so that it may do their work at once."""

    def expect_embeddings(
        self, wanted: Iterable[tuple[Picture, Tensor]], finished: Callable[[int], None]
    ) -> None:
        """Likewise. `finished` takes a number of masks."""


class Models:
    """Keeps each view's results in the scene as they finish, so that a killed build resumes.

    A file's name is a hash of all that went into it, so a changed input is never served stale. A cluster
    writes the same files ahead of time, from the same batches.
    """

    segmenter: ModelId | None

    def __init__(
        self, scene: Path, settings: Settings, device: torch.device, cluster: Cluster | None = None
    ) -> None:
        self._folder, self._settings, self._cluster = scene / "views", settings, cluster
        self._sam, self._clip = (
            Segmenter(settings.segmenter, device),
            Embedder(settings.embedder.model, device),
        )
        self.segmenter, self.embedder = self._sam.id, self._clip.id

    def masks(self, view: str, picture: Picture, report: Report) -> Masks:
        path, stored = self._stored_masks(picture)
        if not stored:
            write_arrays(path, stored := packed(self._sam.segment(picture.pixels, report)))
        return Masks(unpacked(stored["pixels"], picture.camera.width), torch.from_numpy(stored["levels"]))

    def embeddings(self, view: str, picture: Picture, wanted: Tensor, report: Report) -> Tensor:
        path, rows, masks, batches = self._stored_embeddings(picture, wanted)
        for i, some in enumerate(batches):
            report(i / len(batches))
            pixels = unpacked(masks[some.numpy()], picture.camera.width)
            rows[some] = self._clip.embed_masks(picture.pixels, pixels, self._settings.embedder)
            write_arrays(path, {"rows": rows.numpy()})
        return rows[wanted]

    def expect_masks(self, pictures: Iterable[Picture], finished: Callable[[], None]) -> None:
        def jobs() -> Iterator[tuple[Path, tuple]]:
            for picture in pictures:
                path, stored = self._stored_masks(picture)
                if stored:
                    finished()
                else:
                    yield path, (Segmenter, self._settings.segmenter, self._sam.id, picture.pixels)

        for path, found in self._cluster.run(model_jobs.segment, jobs()) if self._cluster else ():
            write_arrays(path, found)
            finished()

    def expect_embeddings(
        self, wanted: Iterable[tuple[Picture, Tensor]], finished: Callable[[int], None]
    ) -> None:
        tables: dict[Path, Tensor] = {}  # one for each file, even if two views have the same picture

        def jobs() -> Iterator[tuple[tuple[Path, Tensor], tuple]]:
            for picture, indices in wanted:
                path, rows, masks, batches = self._stored_embeddings(picture, indices)
                tables.setdefault(path, rows)
                finished(len(indices) - sum(map(len, batches)))
                for some in batches:
                    inputs = (picture.pixels, masks[some.numpy()])
                    yield (path, some), (Embedder, self._settings.embedder, self._clip.id, *inputs)

        for (path, some), found in self._cluster.run(model_jobs.embed, jobs()) if self._cluster else ():
            tables[path][some] = found
            write_arrays(path, {"rows": tables[path].numpy()})
            finished(len(some))

    def words(self, texts: list[str]) -> Tensor:
        path, stored = self._lookup("words", "\n".join(texts), self._clip.id, {})
        if not stored:
            write_arrays(path, stored := {"rows": self._clip.embed_texts(texts).numpy()})
        return torch.from_numpy(stored["rows"])

    def _stored_masks(self, picture: Picture) -> tuple[Path, dict[str, np.ndarray]]:
        recipe = self._settings.segmenter.model_dump(exclude={"model"})
        return self._lookup("masks", digest({"pixels": picture.pixels.numpy()}), self._sam.id, recipe)

    def _stored_embeddings(
        self, picture: Picture, wanted: Tensor
    ) -> tuple[Path, Tensor, np.ndarray, list[Tensor]]:
        """The file, its rows, the view's packed masks, and the wanted ones that it lacks, in batches."""
        masks = self._stored_masks(picture)[1]["pixels"]
        inputs = digest({"pixels": picture.pixels.numpy(), "masks": masks})
        recipe = self._settings.embedder.model_dump(exclude={"model"})
        path, stored = self._lookup("embeddings", inputs, self._clip.id, recipe)
        # A row is zero until some build wants it.
        rows = torch.from_numpy(stored["rows"]) if stored else torch.zeros(len(masks), self._clip.width)
        missing = wanted[~rows[wanted].any(1)]
        return path, rows, masks, list(missing.split(_MASKS_BETWEEN_SAVES)) if len(missing) else []

    def _lookup(
        self, kind: str, inputs: str, model: ModelId, recipe: dict
    ) -> tuple[Path, dict[str, np.ndarray]]:
        key = hashlib.sha256(json.dumps([_RECIPE, inputs, model.sha256, recipe], sort_keys=True).encode())
        path = self._folder / f"{kind}-{key.hexdigest()[:24]}.safetensors"
        try:
            return path, read_arrays(path)
        except InputError:  # not made yet, or damaged since
            return path, {}
