"""A field of precomputed features, one per Gaussian, imported from another tool. All three levels are the same."""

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
    rows: Tensor  # [N,D], float16 or float32: unit length, or zero

    kind = "dense"

    def tensors(self) -> dict[str, Tensor]:
        return {"rows": self.rows}

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def covered(self, level: int) -> Tensor:
        return self._covered

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        return self._rows(self.rows[:, channels], ids).float()

    def blended_relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        return self._blended_level(LEVELS[0], queries, render)[:, None].repeat(1, len(LEVELS), 1, 1)

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        margins = queries.margins(self._cosines(queries.vectors))[:, :1].masked_fill_(
            ~self.covered(1)[:, None], -torch.inf
        )
        # Take the k-th best margin, for k up to 10, because a single high margin may be noise.
        margin = margins[:, 0].topk(min(10, int(self.covered(1).sum()) // 200 + 1)).values[-1]
        return Match(float(margin), lambda: relative_heat(margins).expand(-1, len(LEVELS)))

    def similarity(self, gaussian: int, level: int) -> Tensor:
        return likeness(self._cosines(self.rows[gaussian, None].float())[:, 0])

    def _cosines(self, vectors: Tensor) -> Tensor:
        return torch.cat([part.float() @ vectors.T for part in self.rows.split(_ROWS_AT_ONCE)])

    @cached_property
    def _covered(self) -> Tensor:
        return self.rows.any(1)
