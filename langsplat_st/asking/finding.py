"""What a query, or a click, finds in a whole scene, and how that looks from a camera."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.peaks import peak_of
from langsplat_st.fields.queries import FOUND
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.support.errors import InputError
from langsplat_st.things.thing import Thing, Things

THRESHOLD = 0.5
_LEAST_PIXELS = 8  # for a thing to count as in view
_AT_ONCE = 4  # instances that are rendered together


class Finding(ABC):
    """The 3D result of `Scene.find` or `Scene.select`. The heat and the instances are computed on first use.

    Attributes:
        score: How sure it is that the scene has what was asked for, from 0 to 1. It is 1 for a selection.
        level: The level of the best match: 1 (subpart), 2 (part) or 3 (whole).
        reason: A sentence on why it was not found, where more is known than the score.
        understood: A sentence on how the text was read, if it has words about place.
    """

    level: int
    is_relative = True  # whether its maps give 1 to the best match, however poor that is
    full_pixel = 0.5  # a pixel that a match covers to this extent gets all of its heat

    def __init__(self, things: Things, score: float) -> None:
        self.things, self.score, self._lock = things, score, threading.Lock()
        self.reason: str | None = None
        self.understood: str | None = None
        self._kept: dict[tuple[int, float], list[Thing]] = {}

    @property
    def found(self) -> bool:
        """Whether `score` is at least 0.5."""
        return self.score >= FOUND

    @cached_property
    def heat(self) -> Tensor:
        """How well each Gaussian matches at each level: [N,3] in [0, 1], on the CPU.

        Heat is relative: the best match gets 1 even if `found` is False.
        """
        return self.heat_of(None).cpu()

    def heat_at(self, level: int | None = None) -> Tensor:
        """The heat at one level, divided by that level's maximum.

        Args:
            level: 1 (subpart), 2 (part) or 3 (whole). By default, the level that matches best.

        Returns:
            A tensor [N] in [0, 1], on the CPU.
        """
        heat = self.heat[:, (level or self.level) - 1]
        return heat / heat.max().clamp(min=1e-20)

    def instances(self, level: int | None = None, threshold: float = THRESHOLD) -> list[Thing]:
        """The separate things that match.

        Args:
            level: 1 (subpart), 2 (part) or 3 (whole). By default, the level that matches best.
            threshold: How far a Gaussian must belong to a match, strictly between 0 and 1. A lower value takes in more.
                At 0.5, a thing has exactly the Gaussians that it has in the inventory.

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
            if key not in self._kept:
                self._kept = {key: self._instances(*key)}
            return self._kept[key]

    def peak(
        self, heat: Tensor, render: RenderPass, level: int | None = None
    ) -> tuple[tuple[int, int], bool]:
        """The pixel (x, y) of the first instance that is in view, and True; or else that of `heat` [H,W], and False."""
        instances = self.instances(level)
        # The first is nearly always in view. Others share a render.
        for some in filter(
            None, [instances[:1], *(instances[i : i + _AT_ONCE] for i in range(1, len(instances), _AT_ONCE))]
        ):
            members = np.zeros((len(self.things.splats), len(some)), np.float32)
            for column, instance in zip(members.T, some, strict=True):
                column[instance.gaussians.numpy()] = 1
            maps = render.blend(torch.from_numpy(members)).to(heat.device)
            for shares, pixels in zip(maps.unbind(2), (maps > 0.5).sum((0, 1)).tolist(), strict=True):
                if pixels >= _LEAST_PIXELS:
                    return peak_of(shares if self.is_relative else shares * (heat - heat.min())), True
        return peak_of(heat), False

    def contrast(self, heat: Tensor) -> Tensor:
        """A map, as it is best displayed."""
        return heat if self.is_relative else stretched(heat)

    def dimmed(self, heat: Tensor) -> Tensor:
        """Scales a relative map by the score, so that a thing which is not found stays under 0.5."""
        return heat * self.score if self.is_relative and not self.found else heat

    @abstractmethod
    def heat_of(self, ids: Tensor | None) -> Tensor:
        """The rows `ids` of `heat`, or all of them, on any device."""

    @abstractmethod
    def _instances(self, level: int, threshold: float) -> list[Thing]: ...


def stretched(heat: Tensor) -> Tensor:
    """The top half of a map's range, in [0, 1]. That suits LERF's relevancy, which stays near 0.5."""
    return (2 * (heat - heat.min()) / (heat.max() - heat.min() + 1e-9) - 1).clamp(0, 1)


def blended_heat(findings: Sequence[Finding], render: RenderPass) -> Tensor:
    """Maps [Q,3,H,W] of the findings' heat, with the edges that blending has softened made sharp again."""

    def rows(ids: Tensor | None) -> Tensor:
        heat = torch.cat([finding.heat_of(ids).to(render.device) for finding in findings], dim=1)
        return torch.cat([heat, heat.square()], dim=1)

    heat, squares = render.blend_lazily(rows).chunk(2, dim=2)
    # The quotient is the heat of the match that dominates a pixel, however little of the pixel it covers.
    maps = squares / heat.clamp(min=1e-30)
    for finding, own in zip(findings, heat.split(len(LEVELS), dim=2), strict=True):
        own /= finding.full_pixel
    maps = torch.minimum(maps, heat).clamp_(0, 1)
    return maps.unflatten(2, (len(findings), len(LEVELS))).permute(2, 3, 0, 1)
