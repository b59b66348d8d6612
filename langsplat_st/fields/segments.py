"""Our field: each Gaussian's shares in a few 3D segments, and one table of the segments' embeddings."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from langsplat_st.fields.base import LanguageField, Match
from langsplat_st.fields.queries import Queries
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility

_ROWS_AT_ONCE = 16_384
_PANEL_SEATS = 8  # for each segment
_OTHER_LEVELS = (
    1e-3  # their weight in a feature: it tells only where a Gaussian has nothing of the level asked for
)


@dataclass(frozen=True, eq=False)
class SegmentField(LanguageField):
    segments: Tensor  # [N,K] integers: rows of the table
    shares: Tensor  # [N,K] float16 in [0, 1]: how far the Gaussian belongs to each; 0 in unused places
    table: Tensor  # [S,D] float32, unit length
    baselines: Tensor  # [S]: how well everyday words fit each segment. Empty if no text model was at hand.
    agreement: Tensor  # [S] in (0, 1]: of the views that saw its Gaussians, the share that found the segment
    levels: Tensor  # [S,3] bool
    views: Tensor  # [S] int32: which of the build's views each was embedded in

    kind = "segments"
    is_relative = True

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def covered(self, level: int) -> Tensor:
        return self.shares[:, 0] > 0

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        rows = self._pool(self._weighted_table(level)[:, channels], ids)
        whole = rows.shape[1] == self.width
        lengths = rows.norm(dim=1) if whole else self._rows(self._lengths[level - 1], ids)
        return rows.div_(lengths.clamp(min=1e-20)[:, None])

    def relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        maps = render.blend_lazily(lambda ids: self.gaussian_relevancy(queries, ids).flatten(1)).clamp_(0, 1)
        return maps.unflatten(2, (queries.count, len(LEVELS))).permute(2, 3, 0, 1)

    def gaussian_relevancy(self, queries: Queries, ids: Tensor | None = None) -> Tensor:
        """[N,Q,3], or the rows asked for: the root mean square of the relevancy of a Gaussian's segments.

        Segments are scored first and pooled after, since a mean of embeddings loses what a small one knew.
        A level also hears from the coarser ones: a part is likelier right if what it is part of fits too.
        The best of the panel has 1, so a view's scores take no pass over the whole scene.
        """
        weights = self.agreement[:, None] * self.levels.flip(1).cummax(1).values.flip(1)
        squares = torch.cat(
            [self._segment_relevancy(queries).square(), weights.new_ones(len(weights), 1)], dim=1
        )
        values = (squares[:, :, None] * weights[:, None]).flatten(1)

        def mean_squares(ids: Tensor | None) -> Tensor:
            sums = self._pool(values, ids).unflatten(1, (-1, len(LEVELS)))
            return sums[:, :-1].div(sums[:, -1:].clamp(min=1))

        best = mean_squares(self._panel).amax(0, keepdim=True).amax(2, keepdim=True)
        return mean_squares(ids).div_(best.clamp(min=1e-30)).sqrt_().clamp_(max=1)

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        margins = queries.margins(self.table @ queries.vectors.T)[:, 0]
        best = (self._segment_relevancy(queries)[:, 0].square() * self.agreement).argmax(0, keepdim=True)
        # Two segments, because a real thing usually has a part or a whole that fits too, and a fluke does not.
        top = margins.topk(min(2, len(margins))).values.mean(0, keepdim=True)
        margin, view = torch.cat([top, self.views[best].float()]).tolist()  # one wait for a GPU, and not two
        return Match(margin, lambda: self.gaussian_relevancy(queries)[:, 0], int(view))

    def similarity(self, gaussian: int, level: int) -> Tensor:
        own = self.segments[gaussian].long()
        fits = (
            self.shares[gaussian]
            * self.agreement[own]
            * torch.where(self.levels[own, level - 1], 1, _OTHER_LEVELS)
        )
        chosen = self.table.new_zeros(len(self.table), 1).index_fill_(
            0, own[fits.argmax()], float(fits.any())
        )
        return self._pool(chosen)[:, 0].clamp_(max=1)

    def contrast(self, heat: Tensor) -> Tensor:
        return heat

    def _segment_relevancy(self, queries: Queries) -> Tensor:
        """[S,Q]. The best segment has 1."""
        cosines = self.table @ queries.vectors.T
        margins = (
            cosines[:, : queries.count] - self.baselines[:, None]
            if len(self.baselines)
            else queries.margins(cosines)
        )
        return (queries.sharpness * (margins - margins.amax(0))).exp()

    def _weighted_table(self, level: int) -> Tensor:
        return (
            self.table * (self.agreement * torch.where(self.levels[:, level - 1], 1, _OTHER_LEVELS))[:, None]
        )

    @cached_property
    def _panel(self) -> Tensor:
        """Gaussians that stand for all: a few of each segment's, those in which it has the largest say."""
        purest = torch.zeros(len(self.table) * _PANEL_SEATS, dtype=torch.long, device=self.device)
        for ids in torch.arange(len(self.segments), device=self.device).split(16 * _ROWS_AT_ONCE):
            segments = self.segments[ids].long()
            weights = self.shares[ids] * self.agreement[segments]
            say = weights / weights.sum(1, keepdim=True).clamp(min=1)
            ranked = (say * 2**20).long() << 32 | ids[:, None]
            seats = segments * _PANEL_SEATS + ids[:, None] % _PANEL_SEATS
            purest.scatter_reduce_(0, seats.flatten(), ranked.flatten(), "amax")
        return (purest & 0xFFFFFFFF).unique()

    @cached_property
    def _lengths(self) -> Tensor:
        """[3,N]: of each weighted sum of embeddings."""
        parts, tables = (
            torch.arange(len(self.segments), device=self.device).split(_ROWS_AT_ONCE),
            map(self._weighted_table, LEVELS),
        )
        return torch.stack(
            [torch.cat([self._pool(table, ids).norm(dim=1) for ids in parts]) for table in tables]
        )

    def _pool(self, values: Tensor, ids: Tensor | None = None) -> Tensor:
        segments, shares = self._rows(self.segments, ids), self._rows(self.shares, ids)
        return embedding_bag(
            segments.int(), values.contiguous(), per_sample_weights=shares.float(), mode="sum"
        )
