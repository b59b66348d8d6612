"""What a query, or a click, finds in a whole scene."""

import threading
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.fields.queries import FOUND
from langsplat_st.models.masks import LEVELS
from langsplat_st.scene.components import Component, components, piece_around
from langsplat_st.scene.instances import Instance, instance_of
from langsplat_st.support.errors import InputError
from langsplat_st.views.visibility import SceneVisibility

THRESHOLD = 0.5
_NOTHING = 1e-6  # the opacity of a file's broken rows, which belong to no thing


class Finding:
    """The heat and the instances are worked out when they are first asked for."""

    def __init__(
        self,
        score: float,
        heat: Callable[[], Tensor],
        visibility: SceneVisibility,
        up: Tensor,
        clicked: int | None = None,
    ) -> None:
        self.score, self.found = score, score >= FOUND
        self._heat, self._visibility, self._up, self._clicked = heat, visibility, up, clicked
        self._lock = threading.Lock()
        self._instances: dict[tuple[int, float], list[Instance]] = {}

    @cached_property
    def heat(self) -> Tensor:
        """[N,3] in [0, 1], for each level, on the CPU. The best match has 1, whether or not it is found."""
        return self._heat().cpu()

    @cached_property
    def level(self) -> int:
        """The one that answers best; the coarser, if there is little between them."""
        if self._clicked is not None:
            return LEVELS[-1]
        best = self.heat.topk(min(len(self.heat), 50), dim=0).values.mean(0)
        return int((best * torch.tensor([1, 1.05, 1.1])).argmax()) + 1

    def heat_at(self, level: int | None = None) -> Tensor:
        """[N]: one level's, against its own best. The threshold of `instances` is on this."""
        heat = self.heat[:, (level or self.level) - 1]
        return heat / heat.max().clamp(min=1e-20)

    def instances(self, level: int | None = None, threshold: float = THRESHOLD) -> list[Instance]:
        """Separate things, the best first. No two share a Gaussian. If none is found, only the best guess."""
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
        visibility, heat = self._visibility, self.heat_at(level)
        splats = visibility.renderer.splats
        found: list[Component] = (
            components(splats, heat, threshold)[: None if self.found else 1]
            if self._clicked is None
            else [piece_around(splats, heat, threshold, self._clicked)]
        )
        free = splats.opacities > _NOTHING
        for component in found:
            free[component.gaussians] = False
        instances = []
        for component in found:
            score = self.score * component.strength / found[0].strength
            instances.append(instance_of(component.gaussians, free, score, visibility, self._up))
            free[instances[-1].gaussians] = False
        return instances
