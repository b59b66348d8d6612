"""A table of embeddings of 3D segments, and each Gaussian's membership of a few segments.

`TreeField` extends this. On its own, it serves scenes of format version 1, and builds from LangSplat's saved masks.

A segment is a group of masks, from different views, that cover the same Gaussians. In shapes, S is the number of
segments, and K the most segments that one Gaussian can belong to.
"""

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
_REPRESENTATIVES_PER_SEGMENT = 8
# The weight, in a feature, of segments from other levels than the requested one. It is small enough to matter only for
# a Gaussian that has no segment at the requested level.
_OTHER_LEVEL_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class SegmentField(LanguageField):
    segments: Tensor  # [N,K] integers: rows of the table
    shares: Tensor  # [N,K] float16 in [0, 1]: the Gaussian's membership of each segment; 0 in unused slots
    table: Tensor  # [S,D] float32, unit length
    # [S]: each segment's cosine similarity to the closest everyday words. Empty if the build had no text model.
    baselines: Tensor
    # [S] in (0, 1]: of the views that saw a segment's Gaussians, the fraction that found it, weighted by pixels.
    agreement: Tensor
    levels: Tensor  # [S,3] bool
    views: Tensor  # [S] int32: the index of the build view in which each segment was embedded

    kind = "segments"
    is_relative = True

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def fits(self, gaussians: int, views: int) -> bool:
        return super().fits(gaussians, views) and int(self.views.max()) < views

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def members(self) -> list[Tensor]:
        """For each segment, the ids of the Gaussians that have at least half a share in it, on the CPU."""
        gaussians, slots = (self.shares >= 0.5).nonzero().T
        segments = self.segments[gaussians, slots].long()
        counts = segments.bincount(minlength=len(self.table))
        return list(gaussians[segments.argsort(stable=True)].cpu().split(counts.tolist()))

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
        """Relevancy [N,Q,3] of all Gaussians, or of `ids`: the weighted root mean square over a Gaussian's segments.

        Segments are scored first and pooled afterwards, because averaging embeddings would wash out small segments.
        Each level also includes the segments of coarser levels, because a part is more likely to be right if the object
        that contains it matches too.

        Values are normalised so that the best of `_representatives` gets 1. That stands in for the maximum over all
        Gaussians, so scoring one view needs no pass over the whole scene.
        """
        weights = self.agreement[:, None] * self.levels.flip(1).cummax(1).values.flip(1)
        squares = torch.cat(
            [self._segment_relevancy(queries).square(), weights.new_ones(len(weights), 1)], dim=1
        )
        values = (squares[:, :, None] * weights[:, None]).flatten(1)

        def mean_squares(ids: Tensor | None) -> Tensor:
            sums = self._pool(values, ids).unflatten(1, (-1, len(LEVELS)))
            return sums[:, :-1].div(sums[:, -1:].clamp(min=1))

        best = mean_squares(self._representatives).amax(0, keepdim=True).amax(2, keepdim=True)
        return mean_squares(ids).div_(best.clamp(min=1e-30)).sqrt_().clamp_(max=1)

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        margins = queries.margins(self.table @ queries.vectors.T)[:, 0]
        best = (self._segment_relevancy(queries)[:, 0].square() * self.agreement).argmax(0, keepdim=True)
        # Average the two best segments: a real object usually has a part or a whole that matches too, and a false
        # positive does not.
        top = margins.topk(min(2, len(margins))).values.mean(0, keepdim=True)
        margin, view = torch.cat([top, self.views[best].float()]).tolist()  # one GPU synchronisation, not two
        return Match(margin, lambda: self.gaussian_relevancy(queries)[:, 0], int(view))

    def similarity(self, gaussian: int, level: int) -> Tensor:
        own = self.segments[gaussian].long()
        fits = (
            self.shares[gaussian]
            * self.agreement[own]
            * torch.where(self.levels[own, level - 1], 1, _OTHER_LEVEL_WEIGHT)
        )
        chosen = self.table.new_zeros(len(self.table), 1).index_fill_(
            0, own[fits.argmax()], float(fits.any())
        )
        return self._pool(chosen)[:, 0].clamp_(max=1)

    def contrast(self, heat: Tensor) -> Tensor:
        return heat

    def _segment_relevancy(self, queries: Queries) -> Tensor:
        """The relevancy [S,Q] of each segment to each text, scaled so that a text's best segment gets 1."""
        cosines = self.table @ queries.vectors.T
        margins = (
            cosines[:, : queries.count] - self.baselines[:, None]
            if len(self.baselines) and not queries.is_image
            else queries.margins(cosines)
        )
        return (queries.sharpness * (margins - margins.amax(0))).exp()

    def _weighted_table(self, level: int) -> Tensor:
        return (
            self.table
            * (self.agreement * torch.where(self.levels[:, level - 1], 1, _OTHER_LEVEL_WEIGHT))[:, None]
        )

    @cached_property
    def _representatives(self) -> Tensor:
        """The ids of a few Gaussians per segment: those in which the segment has the largest pooling weight.

        Their highest relevancy approximates the highest in the scene, whatever the query.
        """
        purest = torch.zeros(
            len(self.table) * _REPRESENTATIVES_PER_SEGMENT, dtype=torch.long, device=self.device
        )
        for ids in torch.arange(len(self.segments), device=self.device).split(16 * _ROWS_AT_ONCE):
            segments = self.segments[ids].long()
            weights = self.shares[ids] * self.agreement[segments]
            influence = weights / weights.sum(1, keepdim=True).clamp(min=1)
            # With the weight in the high bits and the id in the low bits, a maximum also gives its argmax.
            ranked = (influence * 2**20).long() << 32 | ids[:, None]
            buckets = segments * _REPRESENTATIVES_PER_SEGMENT + ids[:, None] % _REPRESENTATIVES_PER_SEGMENT
            purest.scatter_reduce_(0, buckets.flatten(), ranked.flatten(), "amax")
        return (purest & 0xFFFFFFFF).unique()

    @cached_property
    def _lengths(self) -> Tensor:
        """[3,N]: the norm of each Gaussian's weighted sum of embeddings, at each level."""
        parts, tables = (
            torch.arange(len(self.segments), device=self.device).split(_ROWS_AT_ONCE),
            map(self._weighted_table, LEVELS),
        )
        return torch.stack(
            [torch.cat([self._pool(table, ids).norm(dim=1) for ids in parts]) for table in tables]
        )

    def _pool(self, values: Tensor, ids: Tensor | None = None) -> Tensor:
        """Sums per-segment `values` [S,C] into a row for each Gaussian, weighted by the Gaussian's shares."""
        segments, shares = self._rows(self.segments, ids), self._rows(self.shares, ids)
        return embedding_bag(
            segments.int(), values.contiguous(), per_sample_weights=shares.float(), mode="sum"
        )
