"""What a query, or a click, finds in a whole scene."""

import threading
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from langsplat_st.fields.base import Match, Region
from langsplat_st.fields.queries import FOUND
from langsplat_st.models.masks import LEVELS
from langsplat_st.scene.bodies import Body, body_of
from langsplat_st.scene.components import Component, components, piece_around
from langsplat_st.scene.instances import Instance, instances_of
from langsplat_st.support.errors import InputError
from langsplat_st.views.visibility import SceneVisibility

THRESHOLD = 0.5
# The fraction of the best match's margin that another instance needs. A weaker match is something related. It needs
# less if it looks like an instance that is already listed, as the chairs of a set do.
_LEAST_SIBLING, _LEAST_TWIN, _TWIN_COSINE = 0.55, 0.25, 0.6
_LOOKALIKE_COSINE = 0.45
_MOST_DEFICIT = (
    0.004  # beyond the best match's: a match that another word fits better by more is that other thing
)


class Finding:
    """The 3D result of `Scene.find` or `Scene.select`. The heat and the instances are computed on first use.

    Attributes:
        score: How well the text matches the scene, from 0 to 1. It is 1 for a selection.
        found: Whether `score` is at least 0.5.
        reason: A sentence on why it was not found, where more is known than the score.
        understood: A sentence on how the text was read, if it has words about place.
    """

    def __init__(
        self,
        match: Match,
        score_of: Callable[[float], float],
        visibility: SceneVisibility,
        up: Tensor,
        clicked: int | None = None,
        reason: str | None = None,
    ) -> None:
        """`score_of` turns a margin into a score. A `reason` rules the query out, whatever its margin."""
        self.match, self.reason = match, reason
        self.understood: str | None = None
        self.score = 0.0 if reason else score_of(match.margin)
        self.found = self.score >= FOUND
        self._score_of, self._visibility, self._up, self._clicked = score_of, visibility, up, clicked
        self._lock, self._is_lenient = threading.Lock(), False
        self._instances: dict[tuple[int, float], list[Instance]] = {}

    @cached_property
    def heat(self) -> Tensor:
        """How well each Gaussian matches at each level: [N,3] in [0, 1], on the CPU.

        Heat is relative: the best match gets 1 even if `found` is False.
        """
        return self.match.heat().cpu()

    @cached_property
    def level(self) -> int:
        """The level that matches best: 1 (subpart), 2 (part) or 3 (whole).

        A near tie goes to the coarser level. For a selection it is always 3.
        """
        if self._clicked is not None:
            return LEVELS[-1]
        if self.match.level:
            return self.match.level
        best = self.heat.topk(min(len(self.heat), 50), dim=0).values.mean(0)
        return int((best * torch.tensor([1, 1.05, 1.1])).argmax()) + 1

    def heat_at(self, level: int | None = None) -> Tensor:
        """The heat at one level, divided by that level's maximum.

        Args:
            level: 1 (subpart), 2 (part) or 3 (whole). By default, the level that matches best.

        Returns:
            A tensor [N] in [0, 1], on the CPU.
        """
        heat = self.heat[:, (level or self.level) - 1]
        return heat / heat.max().clamp(min=1e-20)

    def instances(self, level: int | None = None, threshold: float = THRESHOLD) -> list[Instance]:
        """Splits the matching Gaussians into separate objects.

        Args:
            level: 1 (subpart), 2 (part) or 3 (whole). By default, the level that matches best.
            threshold: How far a Gaussian must belong to a match, strictly between 0 and 1. A lower value takes in more.

        Returns:
            The instances, best first, of which no two share a Gaussian. If `found` is False, only the best guess.

        Raises:
            InputError: If `level` or `threshold` is out of range.
        """
        if level not in (None, *LEVELS) or not 0 < threshold < 1:
            raise InputError(
                f"`level` must be 1, 2 or 3, and `threshold` between 0 and 1; not {level!r} and {threshold!r}."
            )
        key = (level or self.level, threshold)
        with self._lock:
            if key not in self._instances:
                self._instances = {key: self._separated(*key)}
            return self._instances[key]

    def with_lookalikes(self) -> "Finding":
        """The same finding, whose instances include weak matches that resemble the best one."""
        lenient = Finding(self.match, self._score_of, self._visibility, self._up, self._clicked)
        lenient._is_lenient = True
        return lenient

    def _separated(self, level: int, threshold: float) -> list[Instance]:
        cores = self._picked(level, threshold) if self.match.regions else self._clustered(level, threshold)
        return instances_of(cores, self._visibility, self._up)

    def _picked(self, level: int, threshold: float) -> list[tuple[Tensor, float]]:
        """The Gaussians and the score of each region that is a match in its own right, and always of the best."""
        assert self.match.regions is not None
        taken = torch.zeros(len(self._visibility.renderer.splats), dtype=torch.bool)
        listed: list[tuple[Region, Body]] = []
        for region in self.match.regions(level):
            if listed and not (self.found and self._is_sibling(region, [region for region, _ in listed])):
                continue
            shares = region.membership(None).cpu()
            members = ((shares >= threshold * shares.max()) & (shares > 0)).nonzero()[:, 0]
            if (body := body_of(members[~taken[members]], self._visibility, self._up)) is None:
                continue
            for index, (other, whole) in enumerate(listed):
                if body.is_one_with(whole, members):
                    taken[body.gaussians] = True
                    joined = torch.cat([whole.gaussians, body.gaussians])
                    listed[index] = other, Body.of(joined, self._visibility.renderer.splats.means, self._up)
                    break
            else:
                if not listed or self._is_lenient or region.deficit <= listed[0][0].deficit + _MOST_DEFICIT:
                    taken[body.gaussians] = True
                    listed.append((region, body))
        scores = accumulate([self.score, *(self._score_of(region.margin) for region, _ in listed[1:])], min)
        return [(body.gaussians, score) for (_, body), score in zip(listed, scores, strict=False)]

    def _is_sibling(self, region: Region, listed: list[Region]) -> bool:
        if self._is_lenient and region.look @ listed[0].look > _LOOKALIKE_COSINE:
            return True
        is_twin = any(region.look @ other.look > _TWIN_COSINE for other in listed)
        return (
            self._score_of(region.margin) >= FOUND
            and region.margin >= (_LEAST_TWIN if is_twin else _LEAST_SIBLING) * listed[0].margin
        )

    def _clustered(self, level: int, threshold: float) -> list[tuple[Tensor, float]]:
        """The same for a field without regions, whose things are the connected components of the heat."""
        splats, heat = self._visibility.renderer.splats, self.heat_at(level)
        found: list[Component] = (
            components(splats, heat, threshold)[: None if self.found else 1]
            if self._clicked is None
            else [piece_around(splats, heat, threshold, self._clicked)]
        )
        return [(piece.gaussians, self.score * piece.strength / found[0].strength) for piece in found]
