"""The language field: a few weighted segments for each Gaussian and level, and one table of embeddings."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from langsplat_st.errors import InputError
from langsplat_st.language.masks import LEVELS

_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Field:
    segments: Tensor  # [3,N,K] integers: rows of the table
    weights: Tensor  # [3,N,K] float16: a Gaussian's sum to at most 1, and are 0 in unused places
    table: Tensor  # [S,D] float32, unit length
    segment_views: Tensor  # [S] int32: which of the build's views each segment was found in

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def relevancy(self, of_segments: Tensor) -> Tensor:
        """[N,3] from [S]. Scoring segments before pooling them keeps what one clear view knew."""
        return torch.stack([self._pool(level, of_segments[:, None])[:, 0] for level in LEVELS], 1).clamp(
            max=1
        )

    def features(self, level: int, ids: Tensor | None = None, basis: Tensor | slice = slice(None)) -> Tensor:
        """Unit features of all the Gaussians or of `ids`; zero for those that no mask covered.

        `basis` keeps a slice of the channels, or projects them by a matrix [D,d], without making them all.
        """
        if level not in LEVELS:
            raise InputError(f"`level` must be 1 (subpart), 2 (part) or 3 (whole), not {level!r}.")
        table = self.table[:, basis] if isinstance(basis, slice) else self.table @ basis
        rows = self._pool(level, table.contiguous(), ids)
        if isinstance(basis, slice) and rows.shape[1] == self.width:
            lengths = rows.norm(dim=1)
        else:
            lengths = self._lengths[level - 1, slice(None) if ids is None else ids]
        return rows.div_(lengths.clamp(min=1e-12)[:, None])

    @cached_property
    def _lengths(self) -> Tensor:
        """[3,N]: of each weighted sum of embeddings."""
        parts = torch.arange(self.segments.shape[1]).split(_ROWS_AT_ONCE)
        return torch.stack(
            [torch.cat([self._pool(level, self.table, ids).norm(dim=1) for ids in parts]) for level in LEVELS]
        )

    def _pool(self, level: int, values: Tensor, ids: Tensor | None = None) -> Tensor:
        rows = slice(None) if ids is None else ids
        segments, weights = self.segments[level - 1, rows].int(), self.weights[level - 1, rows].float()
        return embedding_bag(segments, values, per_sample_weights=weights, mode="sum")
