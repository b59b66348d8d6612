"""A field of precomputed features, imported from another tool: one per Gaussian, or one for each of its levels."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.fields.base import Match, ScoredField, likeness, relative_heat
from langsplat_st.fields.queries import Queries
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class DenseField(ScoredField):
    rows: Tensor  # [N,D] or [3,N,D], float16 or float32: unit length, or zero

    kind = "dense"

    def tensors(self) -> dict[str, Tensor]:
        return {"rows": self.rows}

    @property
    def width(self) -> int:
        return self.rows.shape[-1]

    def covered(self, level: int) -> Tensor:
        return self._covered[(level - 1) % len(self._covered)]

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        return self._rows(self._at(level)[:, channels], ids).float()

    def blended_relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        if self.rows.ndim == 3:
            return super().blended_relevancy(queries, render)
        return self._blended_level(LEVELS[0], queries, render)[:, None].repeat(1, len(LEVELS), 1, 1)

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        each = [queries.margins(_cosines(rows, queries.vectors))[:, 0] for rows in self._levels]
        margins = torch.stack(each, dim=1).masked_fill_(~self._covered.T, -torch.inf)
        # Take the k-th best margin, for k up to 10, because a single high margin may be noise.
        margin = margins.amax(1).topk(min(10, int(self._covered.any(0).sum()) // 200 + 1)).values[-1]
        return Match(float(margin), lambda: relative_heat(margins).expand(-1, len(LEVELS)))

    def similarity(self, gaussian: int, level: int) -> Tensor:
        rows = self._at(level)
        return likeness(_cosines(rows, rows[gaussian, None].float())[:, 0])

    @property
    def _levels(self) -> Tensor:
        """[1,N,D] or [3,N,D]."""
        return self.rows if self.rows.ndim == 3 else self.rows[None]

    def _at(self, level: int) -> Tensor:
        return self._levels[(level - 1) % len(self._levels)]

    @cached_property
    def _covered(self) -> Tensor:
        return self._levels.any(2)


def _cosines(rows: Tensor, vectors: Tensor) -> Tensor:
    return torch.cat([part.float() @ vectors.T for part in rows.split(_ROWS_AT_ONCE)])
