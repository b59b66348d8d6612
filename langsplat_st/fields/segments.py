"""What a build measures: a table of 3D segments, and each Gaussian's membership of a few of them.

A segment is a group of masks, from different views, that cover the same Gaussians. Things are chosen among the
segments. In shapes, S is the number of segments, and K the most segments that one Gaussian can belong to.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from langsplat_st.fields.base import LanguageField
from langsplat_st.models.masks import LEVELS

_ROWS_AT_ONCE = 16_384
# The weight, in a feature, of segments from other levels than the requested one. It is small enough to matter only for
# a Gaussian that has no segment at the requested level.
_OTHER_LEVEL_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class SegmentField(LanguageField):
    segments: Tensor  # [N,K] integers: rows of the table
    shares: Tensor  # [N,K] float16 in [0, 1]: the Gaussian's membership of each segment; 0 in unused slots
    table: Tensor  # [S,D] float32, unit length: each segment among its surroundings
    # [S] in (0, 1]: of the views that saw a segment's Gaussians, the fraction that found it, weighted by pixels.
    agreement: Tensor
    levels: Tensor  # [S,3] bool
    views: Tensor  # [S] int32: the index of the build view that shows each segment best
    # Scenes of earlier formats lack some of the rest, and so do those that were made from another tool's masks.
    crops: Tensor | None = None  # [S,D], unit length: each segment alone, on black
    # [S] in [0, 1]: a segment's mean IoU with the best mask that SAM found by itself, in each view that sees it.
    support: Tensor | None = None
    level_support: Tensor | None = None  # [S,3]: likewise, with only the masks of each level
    # [S]: likewise, but also with the masks that SAM drew when it was given the segment's box.
    confirmation: Tensor | None = None
    matches: Tensor | None = None  # [S] int32: the number of views in which SAM found it by itself
    pixels: Tensor | None = None  # [N]: the pixels that each Gaussian wins, summed over the build's views

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        """Scenes of earlier formats also hold values that came from a list of words. Those are left out."""
        return cls(**{field.name: tensors[field.name] for field in fields(cls) if field.name in tensors})

    def tensors(self) -> dict[str, Tensor]:
        return {
            field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None
        }

    def fits(self, gaussians: int, views: int) -> bool:
        return super().fits(gaussians, views) and int(self.views.max()) < views

    @property
    def kind(self) -> str:
        return "segments" if self.crops is None else "tree"

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @property
    def trust(self) -> np.ndarray:
        """[S] on the CPU: `support`, or where that was not measured, `agreement`."""
        return (self.agreement if self.support is None else self.support).cpu().numpy()

    def members(self, least_share: float = 0.5) -> sparse.csr_array:
        """[S,N]: ones for the Gaussians that have at least this share in each segment."""
        gaussians, slots = (self.shares >= least_share).cpu().numpy().nonzero()
        places = self.segments.cpu().numpy()[gaussians, slots].astype(np.int32), gaussians.astype(np.int32)
        return sparse.csr_array(
            (np.ones(len(slots), np.float32), places), (len(self.table), len(self.shares))
        )

    def covered(self, level: int) -> Tensor:
        return self.shares[:, 0] > 0

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        rows = self._pool(self._weighted_table(level)[:, channels], ids)
        whole = rows.shape[1] == self.width
        lengths = rows.norm(dim=1) if whole else self._rows(self._lengths[level - 1], ids)
        return rows.div_(lengths.clamp(min=1e-20)[:, None])

    def _weighted_table(self, level: int) -> Tensor:
        weights = self.agreement * torch.where(self.levels[:, level - 1], 1, _OTHER_LEVEL_WEIGHT)
        return self.table * weights[:, None]

    @cached_property
    def _lengths(self) -> Tensor:
        """[3,N]: the norm of each Gaussian's weighted sum of embeddings, at each level."""
        parts = torch.arange(len(self.segments), device=self.device).split(_ROWS_AT_ONCE)
        tables = map(self._weighted_table, LEVELS)
        return torch.stack(
            [torch.cat([self._pool(table, ids).norm(dim=1) for ids in parts]) for table in tables]
        )

    def _pool(self, values: Tensor, ids: Tensor | None = None) -> Tensor:
        """Sums per-segment `values` [S,C] into a row for each Gaussian, weighted by the Gaussian's shares."""
        segments, shares = self._rows(self.segments, ids), self._rows(self.shares, ids)
        return embedding_bag(
            segments.int(), values.contiguous(), per_sample_weights=shares.float(), mode="sum"
        )
