"""Masks and embeddings from the files that LangSplat's preprocessing left."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from langsplat_st.build.describers import Report
from langsplat_st.formats.langsplat.language_features import LanguageFeatures
from langsplat_st.formats.photos import Picture
from langsplat_st.language.masks import LEVELS, Masks
from langsplat_st.language.model_files import ModelId


class Files:
    """No image model runs. The text model is only named, for the queries to come."""

    segmenter: ModelId | None = None

    def __init__(self, features: LanguageFeatures, embedder: ModelId) -> None:
        self._features, self.embedder = features, embedder

    def masks(self, view: str, picture: Picture, report: Report) -> Masks:
        planes, _ = self._features.read(view, picture.camera)
        slots, rows = _present(planes)
        pixels = torch.zeros(len(rows), *planes.shape[1:], dtype=torch.bool)
        for mask, slot, row in zip(pixels, slots, rows, strict=True):
            torch.eq(planes[slot], row, out=mask)
        return Masks(pixels, torch.eye(len(LEVELS), dtype=torch.bool)[slots])

    def embeddings(self, view: str, picture: Picture, wanted: Tensor, report: Report) -> Tensor:
        planes, embeddings = self._features.read(view, picture.camera)
        return embeddings[_present(planes)[1][wanted]]

    def words(self, texts: list[str]) -> None:
        return None

    def expect_masks(self, pictures: Iterable[Picture], finished: Callable[[], None]) -> None:
        """Reading is quick."""

    def expect_embeddings(
        self, wanted: Iterable[tuple[Picture, Tensor]], finished: Callable[[int], None]
    ) -> None:
        """Likewise."""


def _present(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The level's slot and the row of each mask that shows. Later masks may have covered others wholly."""
    rows = [plane[plane >= 0].unique() for plane in planes]
    return torch.arange(len(rows)).repeat_interleave(torch.tensor([len(r) for r in rows])), torch.cat(rows)
