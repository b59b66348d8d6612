"""Lists every thing in a scene once, from the segments of its field."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.fields import LanguageField, SegmentField, TreeField, vocabulary
from langsplat_st.fields.queries import QueryEncoder
from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.scene.bodies import Body, body_of
from langsplat_st.scene.instances import Instance, instances_of
from langsplat_st.support.errors import InputError
from langsplat_st.views.visibility import SceneVisibility

_LOGIT_SCALE = 100.0  # turns cosine similarities into the chances of names, as in CLIP
_LEAST_AGREEMENT, _LEAST_GAUSSIANS = 0.2, 15
# In cosine similarity: a word that fits a thing this nearly as well as its name does may name it too.
_NAME_SLACK = 0.003
_CLASS_SLACK = 0.015  # the same, for the best built-in word against one of the user's classes
_MOST_WIDTH = 6  # of a thing's typical Gaussian, over the scene's
# A patch of floor or wall takes on the names of its neighbours. So a body that is thinner than this fraction of its
# diagonal is listed only if its name has this probability, as a painting's or a rug's has.
_FLAT, _SURE = 0.08, 0.4
_ALIKE_COSINE = 0.6  # two pieces of one thing have embeddings at least this similar
_TAKEN = 0.4  # a segment with this fraction of its Gaussians in a listed thing is that thing, or a part of it
# Unless it is something on or in that thing, such as a cushion: at most this fraction of it, and clearly its own name.
_ON_TOP_SIZE, _ON_TOP_LEAD, _ON_TOP_AGREEMENT = 0.15, 0.02, 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Thing(Instance):
    """One entry of an inventory. It is an `Instance`, whose `score` says how sure its name is.

    Attributes:
        id: From 1. It stays the same until the scene is rebuilt.
        name: The word that fits it best.
        size: The length, width and height [3] of an upright box that is turned to fit it, in the file's units.
        axes: The directions [3,3] of that length, width and height, as rows.
    """

    id: int
    name: str
    size: Tensor = field(default_factory=lambda: torch.zeros(3))
    axes: Tensor = field(default_factory=lambda: torch.eye(3))

    def as_json(self) -> dict[str, Any]:
        """As for an instance, with `id`, `name`, `size` and `axes`."""
        own = {"id": self.id, "name": self.name, "size": self.size.tolist(), "axes": self.axes.tolist()}
        return own | super().as_json()

    def measured(self, splats: Splats, up: Tensor) -> "Thing":
        box = UprightBox.around(splats.means[self.gaussians], up)
        return replace(self, size=box.size, axes=box.axes)


def everyday_words(language: LanguageField, encoder: QueryEncoder) -> Tensor:
    """The embeddings [W,D] of `vocabulary.VOCABULARY`."""
    if isinstance(language, TreeField):
        return language.words[: len(vocabulary.VOCABULARY)]
    return encoder.encode_words(vocabulary.VOCABULARY)


class Inventory:
    def __init__(
        self, language: LanguageField, encoder: QueryEncoder, visibility: SceneVisibility, up: Tensor
    ) -> None:
        if not isinstance(language, SegmentField):
            raise InputError(
                "This scene's field has no segments, so its things cannot be listed. Build it with the default preset."
            )
        self._field, self._encoder, self._visibility, self._up = language, encoder, visibility, up
        self._lock = threading.Lock()

    def things(self, classes: Sequence[str] | None) -> list[Thing]:
        with self._lock:
            segments, things = self._listed
        if classes is None:
            return list(things)
        if not classes:
            raise InputError("`classes` is empty.")
        vectors = self._encoder.encode(classes).vectors[: len(classes)]
        cosines, usual = (self._looks[segments] @ vectors.T).cpu(), self._cosines[segments].amax(1)
        fits, best = cosines.max(1)
        is_class = (fits > usual - _CLASS_SLACK) & (fits > self._cosines[segments].mean(1))
        scores = (_LOGIT_SCALE * (fits - usual + _CLASS_SLACK)).sigmoid()
        return [
            replace(things[i], name=classes[int(best[i])], score=float(scores[i]))
            for i in is_class.nonzero()[:, 0].tolist()
        ]

    @cached_property
    def _looks(self) -> Tensor:
        return self._field.embeddings if isinstance(self._field, TreeField) else self._field.table

    @cached_property
    def _cosines(self) -> Tensor:
        """[S,W]: how well each word fits each segment. The names of things come first."""
        words = everyday_words(self._field, self._encoder).roll(len(vocabulary.THINGS), 0)
        return (self._looks @ words.T).cpu()

    @cached_property
    def _chances(self) -> Tensor:
        """[S,T]: the probability of each name of a thing."""
        return (_LOGIT_SCALE * self._cosines).softmax(1)[:, : len(vocabulary.THINGS)]

    @cached_property
    def _listed(self) -> tuple[list[int], list[Thing]]:
        """Each thing's segment, and the things, from the largest down."""
        chosen = sorted(self._chosen().items(), key=lambda item: -item[1].diagonal)
        scores, names = self._chances.max(1)
        cores = [(body.gaussians, float(scores[segment])) for segment, body in chosen]
        things = [
            Thing(**vars(instance), id=number, name=vocabulary.THINGS[names[segment]])
            for number, ((segment, _), instance) in enumerate(
                zip(chosen, instances_of(cores, self._visibility, self._up), strict=True), 1
            )
        ]
        splats = self._visibility.renderer.splats
        return [segment for segment, _ in chosen], [thing.measured(splats, self._up) for thing in things]

    def _chosen(self) -> dict[int, Body]:
        """The segments that are things, each with its body. No two share a Gaussian."""
        count, members = len(vocabulary.THINGS), self._field.members()
        fits, names = self._cosines[:, :count].max(1)
        agreement, sizes = self._field.agreement.cpu(), torch.tensor(list(map(len, members)))
        is_thing = fits >= self._cosines[:, count:].amax(1) - _NAME_SLACK
        # Most of a scene is no part of anything, whatever word fits it.
        is_surface = self._cosines[:, count : count + len(vocabulary.SURFACES)].amax(1) > fits
        is_thing |= (sizes > len(self._visibility.renderer.splats) / 2) & ~is_surface
        is_thing &= (
            self._field.levels[:, -1].cpu() & (agreement >= _LEAST_AGREEMENT) & (sizes >= _LEAST_GAUSSIANS)
        )
        # Far background is made of coarse Gaussians, and is too blurred to name.
        widths = self._visibility.renderer.splats.scales.median(1).values
        is_thing &= (
            torch.tensor([widths[rows].median() for rows in members]) < _MOST_WIDTH * widths.nanmedian()
        )
        # A whole should come before its parts, and a thing before a chance group of things, which few views agree on.
        order = (agreement.square() * sizes.sqrt()).argsort(descending=True, stable=True)

        means, looks = self._visibility.renderer.splats.means, normalize(self._looks.cpu())
        owners, bodies = torch.full((len(means),), -1), dict[int, Body]()
        for segment in order[is_thing[order]].tolist():
            rows = members[segment]
            held = owners[rows][owners[rows] >= 0]
            if len(held) > _TAKEN * len(rows):
                owner = int(held.mode().values)
                lead = fits[segment] - self._cosines[segment, names[owner]]
                is_small = len(rows) < _ON_TOP_SIZE * sizes[owner]
                if not (is_small and lead > _ON_TOP_LEAD and agreement[segment] > _ON_TOP_AGREEMENT):
                    continue
            else:
                rows = rows[owners[rows] < 0]
            if (body := body_of(rows, self._visibility, self._up)) is None:
                continue
            if body.box.size.min() < _FLAT * body.diagonal and self._chances[segment].max() < _SURE:
                continue
            alike = (s for s in bodies if self._cosines[segment, names[s]] > fits[segment] - _NAME_SLACK)
            alike = (s for s in alike if looks[s] @ looks[segment] > _ALIKE_COSINE)
            whole = next((s for s in alike if body.is_one_with(bodies[s], members[segment])), segment)
            owners[body.gaussians] = whole
            bodies[whole] = (
                body if whole == segment else Body.of((owners == whole).nonzero()[:, 0], means, self._up)
            )
        left = {s: rows[owners[rows] == s] for s, body in bodies.items() for rows in [body.gaussians]}
        return {
            s: Body.of(rows, means, self._up) for s, rows in left.items() if len(rows) >= _LEAST_GAUSSIANS
        }
