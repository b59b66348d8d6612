"""Masks and embeddings from the files that LangSplat's preprocessing left."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from langsplat_st.building.features import Views
from langsplat_st.building.langsplat.language_features import LanguageFeatures
from langsplat_st.geometry import Camera
from langsplat_st.models.masks import LEVELS, Masks
from langsplat_st.models.model_files import ModelId
from langsplat_st.support.progress import Progress, Tally


class FileFeatures:
    """A `FeatureSource` that reads files and runs no model. `embedder` is only recorded, for later queries."""

    segmenter: ModelId | None = None

    def __init__(self, features: LanguageFeatures, embedder: ModelId) -> None:
        self._features, self.embedder = features, embedder

    def masks(self, views: Views, progress: Progress) -> Iterator[tuple[Camera, Masks]]:
        tally = Tally(progress, "Reading masks", len(views), "views")
        for view, load in views.items():
            camera = load().camera
            planes, _ = self._features.read(view, camera)
            slots, rows = _present(planes)
            pixels = torch.zeros(len(rows), *planes.shape[1:], dtype=torch.bool)
            for mask, slot, row in zip(pixels, slots, rows, strict=True):
                torch.eq(planes[slot], row, out=mask)
            yield camera, Masks(pixels, torch.eye(len(LEVELS), dtype=torch.bool)[slots])
            tally.add(1)

    def embeddings(self, views: Views, wanted: Sequence[Tensor], progress: Progress) -> Tensor:
        tally, parts = Tally(progress, "Reading embeddings", len(views), "views"), []
        for (view, load), indices in zip(views.items(), wanted, strict=True):
            if len(indices):
                planes, embeddings = self._features.read(view, load().camera)
                parts.append(embeddings[_present(planes)[1][indices]])
            tally.add(1)
        return torch.cat(parts)


def _present(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The level index and embedding row of each mask in `planes` [3,H,W]. A mask that others fully cover is absent."""
    rows = [plane[plane >= 0].unique() for plane in planes]
    return torch.arange(len(rows)).repeat_interleave(torch.tensor([len(r) for r in rows])), torch.cat(rows)
