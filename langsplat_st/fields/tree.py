"""The default field: segments that know which others they lie inside, so that a query can pick whole things.

A query scores every segment, and then picks the best ones that do not overlap. So "bear" lights the bear and not just
its face, and "cookies" does not light the plate under them. In shapes, S counts segments and Q texts.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.fields.base import Match, Region
from langsplat_st.fields.queries import Queries
from langsplat_st.fields.segments import SegmentField
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility

CROP_WEIGHT = 0.3  # of a segment's crop on black, against its pooled embedding
_DISCORD_PENALTY = 0.08  # of the difference between those two cosines, since a real match shows in both
_AGREEMENT_WEIGHT = 0.008  # cosine similarity lost for each factor of e by which fewer views found a segment
# The same for each factor of e by which a segment is smaller than this. A speck can look like anything.
_SIZE_WEIGHT, _AMPLE_PIXELS = 0.002, 20_000
# A whole is picked in place of one of its parts, unless the part fits better by more than this. A thing's name often
# fits its most telling part a little better than it fits the thing.
_WHOLE_BONUS = 0.003
# The same in plain cosine similarity, for a whole that the query names and that most views agree on.
_NAMED_BONUS, _COMMON = 0.008, 0.5
_LARGE_PART = 0.1  # of the whole's size: a smaller part says little about the whole
# How much margin a text loses for being more like nonsense than like a word, and from which lead in cosine similarity.
_NONSENSE_PENALTY, _NONSENSE_LEAD = 0.5, 0.03
_RIVAL_PENALTY = 0.25
_BLUR_PENALTY = 0.05  # for a segment of no size, which has next to no Gaussians of its own
_TIE = 0.001  # the stored words were embedded in 16 bits, and so differ by about this from the same word as a query
_PICKING_ROUNDS = 4
# Multiplies the relevancy of a segment that lost to an overlapping one, and that of the other levels.
_UNPICKED = 0.05
_FULL_PIXEL = 0.5  # a pixel that a segment covers to this extent gets all of its relevancy
_ROWS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class TreeField(SegmentField):
    """`table` holds embeddings that were pooled among their surroundings, and `baselines` covers both tables."""

    crops: Tensor  # [S,D], unit length: each segment alone, on black
    sizes: Tensor  # [S]: the pixels that each segment covers, summed over the build's views
    nesting: Tensor  # [2,E] int64: most of the first segment lies inside the second
    words: Tensor  # [W,D]: the everyday words that the baselines come from, and then the scoring's negatives
    nonsense: Tensor  # [D]: the mean direction of texts of random letters
    # [S]: the score that an absent thing typically gets if this segment is its best match. It is higher for a small
    # or vague segment, and in a scene of many segments.
    chance: Tensor

    kind = "tree"

    def scores(self, queries: Queries) -> Tensor:
        """[S,Q]: how well each segment fits each query, in units of cosine similarity."""
        vectors = queries.vectors[: queries.count]
        pooled, alone = self.table @ vectors.T, self.crops @ vectors.T
        cosines = torch.lerp(pooled, alone, CROP_WEIGHT) - _DISCORD_PENALTY * (pooled - alone).abs()
        own = queries.margins(cosines) if queries.is_image else cosines - self.baselines[:, None]
        priors = (
            _AGREEMENT_WEIGHT * self.agreement.log() + self.size_priors - _BLUR_PENALTY * (self.sizes == 0)
        )
        own = own + priors[:, None]
        parts, wholes = self._parts
        # A whole stands in for a part that scores little more. It also does if the query is the whole's best name, and
        # fits it about as well: the part then leads only because no everyday word describes it.
        is_close = (own[parts] - own[wholes] < _WHOLE_BONUS) & (
            self.sizes[parts] > _LARGE_PART * self.sizes[wholes]
        )[:, None]
        is_named = (self._deficits(queries)[wholes] < _TIE) & (
            cosines[parts] - cosines[wholes] < _NAMED_BONUS
        )
        is_named &= (self.agreement[wholes] > _COMMON)[:, None]
        offers = torch.where(is_close | is_named, own[parts] + 0.01 * _TIE, -torch.inf)
        return own.scatter_reduce(0, wholes[:, None].expand_as(offers), offers, "amax")

    def margins(self, queries: Queries) -> Tensor:
        """[S,Q]: `scores`, less what the query could get by chance. A segment that is above zero is a real match.

        The model puts a text that it does not understand near the middle of all texts, where it fits everything a
        little. So a text loses some margin if it is more like nonsense than like any everyday word. It also
        loses some on a segment that another word fits better, as "toilet" does on a bathtub.
        """
        if queries.is_image:
            return self.scores(queries)
        vectors = queries.vectors[: queries.count]
        familiar = (vectors @ self.words.T).topk(3).values.mean(1)
        nonsense = (vectors @ self.nonsense - familiar - _NONSENSE_LEAD).clamp(min=0)
        penalties = _NONSENSE_PENALTY * nonsense + _RIVAL_PENALTY * self._deficits(queries)
        return self.scores(queries) - (self.size_priors + self.chance)[:, None] - penalties

    def relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        """Blends each Gaussian's relevancy, and then sharpens the edges that blending has softened."""
        by_segment = self._relevancy(queries).flatten(1)

        def rows(ids: Tensor | None) -> Tensor:
            heat, full = self._spread(by_segment, ids)
            return torch.cat([heat, heat * full], dim=1)

        heat, weighted = render.blend_lazily(rows).chunk(2, dim=2)
        # The quotient is the relevancy of the segment that dominates a pixel, however little of the pixel it covers.
        maps = torch.minimum(weighted / heat.clamp(min=1e-30), heat / _FULL_PIXEL).clamp_(0, 1)
        return maps.unflatten(2, (queries.count, len(LEVELS))).permute(2, 3, 0, 1)

    def gaussian_relevancy(self, queries: Queries, ids: Tensor | None = None) -> Tensor:
        """Relevancy [N,Q,3] of all Gaussians, or of `ids`: the greatest over its segments, times its share in that."""
        return self._spread(self._relevancy(queries).flatten(1), ids)[0].unflatten(1, (-1, len(LEVELS)))

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        scores = self.scores(queries)[:, :1]
        picked, scores, margins = (
            self._picked(scores)[:, 0].cpu(),
            scores[:, 0].cpu(),
            self.margins(queries)[:, 0].cpu(),
        )
        best, views = int(scores.argmax()), self.views.cpu()

        def regions(level: int) -> list[Region]:
            found = picked[:, level - 1].nonzero()[:, 0]
            ranked = found[scores[found].argsort(descending=True, stable=True)].tolist()
            deficits, looks = (
                self._deficits(queries)[:, 0].tolist(),
                normalize(self.embeddings - self.embeddings.mean(0)),
            )
            return [
                Region(margin, partial(self.membership, s), int(views[s]), looks[s], deficits[s])
                for s, margin in zip(ranked, margins[ranked].tolist(), strict=True)
                if margin > 0 or s == ranked[0]
            ]

        level = max(level for level in LEVELS if self.levels[best, level - 1])
        heat = partial(self._heat, queries)
        return Match(
            float(margins[best]), heat, int(views[best]), level, regions, partial(self._best_margins, margins)
        )

    def membership(self, segment: int, ids: Tensor | None = None) -> Tensor:
        """The share in [0, 1] that all Gaussians, or those of `ids`, have in one segment."""
        if (
            ids is None and self.segments.is_cpu
        ):  # few Gaussians have any, and numpy finds them ten times as fast
            slots = torch.from_numpy((self.segments.numpy().ravel() == segment).nonzero()[0])
            gaussians, shares = slots // self.segments.shape[1], self.shares.flatten()[slots].float()
            return torch.zeros(len(self.segments)).scatter_reduce_(0, gaussians, shares, "amax")
        return (self._rows(self.shares, ids) * (self._rows(self.segments, ids) == segment)).amax(1).float()

    @cached_property
    def embeddings(self) -> Tensor:
        return torch.lerp(self.table, self.crops, CROP_WEIGHT)

    def _deficits(self, queries: Queries) -> Tensor:
        """[S,Q]: by how much the everyday word that fits a segment best fits it better than the query."""
        cosines = self.embeddings @ queries.vectors[: queries.count].T
        return (self._best_word_cosines[:, None] - cosines).clamp(min=0)

    @cached_property
    def size_priors(self) -> Tensor:
        return _SIZE_WEIGHT * (self.sizes / _AMPLE_PIXELS).clamp(1e-4, 1).log()

    @cached_property
    def _best_word_cosines(self) -> Tensor:
        return (self.embeddings @ self.words.T).amax(1)

    def _heat(self, queries: Queries) -> Tensor:
        return self.gaussian_relevancy(queries)[:, 0]

    def _best_margins(self, margins: Tensor) -> Tensor:
        """[N]: for each Gaussian, the best of `margins` [S] among the segments that it is a member of."""
        return (
            margins.to(self.device)[self.segments.int()].masked_fill_(self.shares < 0.5, -torch.inf).amax(1)
        )

    def _relevancy(self, queries: Queries) -> Tensor:
        """[S,Q,3] in (0, 1], or 0 for a segment that has no part in a level. A query's best segment gets 1."""
        scores = self.scores(queries)
        # A bell curve with long tails, so that the order of poor matches survives in float32.
        bell = (1 + (queries.sharpness * (scores.amax(0) - scores)).square() / 4) ** -4
        answers = self.levels[scores.argmax(0)]
        weights = torch.where(self._picked(scores), 1, _UNPICKED) * torch.where(answers, 1, _UNPICKED)
        return bell[..., None] * weights * (answers | self.levels[:, None])

    def _picked(self, scores: Tensor) -> Tensor:
        """[S,Q,3] bool: at each level, the best segments that do not overlap. This is non-maximum suppression.

        At the levels of a query's best segment, all segments compete, because SAM may give like things different
        levels. At the others, only that level's own segments do. It runs in a few rounds, each of which picks every
        segment that beats all its remaining neighbours, so a GPU never has to be waited for.
        """
        remaining = (self.levels[scores.argmax(0)] | self.levels[:, None]).flatten(1)
        ranks = scores.argsort(dim=0, descending=True, stable=True).argsort(dim=0)
        ranks = ranks[..., None].expand(-1, -1, len(LEVELS)).flatten(1)
        first, second = torch.cat([self.nesting, self.nesting.flip(0)], dim=1)
        targets, picked = first[:, None].expand(-1, ranks.shape[1]), torch.zeros_like(remaining)
        for _ in range(_PICKING_ROUNDS):
            alive = torch.where(remaining, ranks, len(ranks))
            picked |= remaining & (alive == alive.scatter_reduce(0, targets, alive[second], "amin"))
            remaining &= picked.int().scatter_reduce(0, targets, picked.int()[second], "amax") == 0
        return picked.unflatten(1, (-1, len(LEVELS)))

    def _spread(self, values: Tensor, ids: Tensor | None) -> tuple[Tensor, Tensor]:
        """From `values` [S,C], two tensors [N,C]: each Gaussian's greatest share times value, and that value."""
        segments, shares = self._rows(self.segments, ids), self._rows(self.shares, ids)
        heat, full = values.new_zeros(2, len(segments), values.shape[1])
        for rows in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(segments), _ROWS_AT_ONCE)):
            for slot in range(segments.shape[1]):
                value = values.index_select(0, segments[rows, slot].int())
                weighted = value * shares[rows, slot, None]
                full[rows] = torch.where(weighted > heat[rows], value, full[rows])
                heat[rows] = torch.maximum(weighted, heat[rows])
        return heat, full

    @cached_property
    def _parts(self) -> Tensor:
        """The pairs of `nesting` whose inner segment is a part, and not a thing in its own right like a cookie."""
        parts, wholes = self.sizes[self.nesting]
        is_part = ~self.levels[self.nesting[0], -1] & (1.2 * parts < wholes)
        return self.nesting[:, is_part]
