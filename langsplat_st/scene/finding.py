"""What a query, or a click, finds in a whole scene."""

import threading
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.fields.base import Match
from langsplat_st.fields.queries import FOUND
from langsplat_st.models.masks import LEVELS
from langsplat_st.scene.components import MOST, Component, components, main_body, piece_around
from langsplat_st.scene.instances import Instance, instance_of
from langsplat_st.support.errors import InputError
from langsplat_st.views.visibility import SceneVisibility

THRESHOLD = 0.5
# Of the best match's margin: a weaker match is something related, and not another instance.
_LEAST_SIBLING = 0.5
# Invalid rows of a splat file have at most this opacity, and never join an instance.
_INVALID_OPACITY = 1e-6


class Finding:
    """The 3D result of `Scene.find` or `Scene.select`. The heat and the instances are computed on first use.

    Attributes:
        score: How well the text matches the scene, from 0 to 1. It is 1 for a selection.
        found: Whether `score` is at least 0.5.
        reason: Why the query could not be understood, if it could not. It is then never found.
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
        self.score = 0.0 if reason else score_of(match.margin)
        self.found = self.score >= FOUND
        self._score_of, self._visibility, self._up, self._clicked = score_of, visibility, up, clicked
        self._lock = threading.Lock()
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
            Up to 12 instances, best first, of which no two share a Gaussian. If `found` is False, only the best guess.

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

    def _separated(self, level: int, threshold: float) -> list[Instance]:
        splats = self._visibility.renderer.splats
        cores = self._picked(level, threshold) if self.match.regions else self._clustered(level, threshold)
        free = splats.opacities > _INVALID_OPACITY
        for gaussians, _ in cores:
            free[gaussians] = False
        instances = []
        for gaussians, score in cores:
            instances.append(instance_of(gaussians, free, score, self._visibility, self._up))
            free[instances[-1].gaussians] = False
        return instances

    def _picked(self, level: int, threshold: float) -> list[tuple[Tensor, float]]:
        """The Gaussians and the score of each region that is a match in its own right, and always of the best."""
        assert self.match.regions is not None
        splats, regions = self._visibility.renderer.splats, self.match.regions(level)
        taken, cores = torch.zeros(len(splats), dtype=torch.bool), list[tuple[Tensor, float]]()
        for region in regions[:MOST]:
            score = min(self.score, self._score_of(region.margin))
            if cores and (score < FOUND or region.margin < _LEAST_SIBLING * regions[0].margin):
                continue
            shares = region.membership(None).cpu().masked_fill_(taken, 0)
            if len(gaussians := main_body(splats, shares, threshold * float(shares.max()))):
                taken[gaussians] = True
                cores.append((gaussians, score))
        return cores

    def _clustered(self, level: int, threshold: float) -> list[tuple[Tensor, float]]:
        """The same for a field without regions, whose things are the connected components of the heat."""
        splats, heat = self._visibility.renderer.splats, self.heat_at(level)
        found: list[Component] = (
            components(splats, heat, threshold)[: None if self.found else 1]
            if self._clicked is None
            else [piece_around(splats, heat, threshold, self._clicked)]
        )
        return [(piece.gaussians, self.score * piece.strength / found[0].strength) for piece in found]
