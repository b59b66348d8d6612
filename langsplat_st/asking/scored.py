"""Findings in a field that has no things, such as LangSplat's. An instance is a connected piece of high heat."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.finding import Finding
from langsplat_st.fields.queries import Queries
from langsplat_st.geometry.boxes import trimmed_corners, within
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.things.neighbours import Graph, drawn, stand_ins
from langsplat_st.things.thing import Thing, Things

_LEAST_OPACITY = (
    0.1  # fainter Gaussians would bridge the gaps between things, so they only follow their neighbours
)
_HULL_FACES = torch.cat([torch.eye(3), -torch.eye(3), spread_over_sphere(40)])
_LEAST_PIECE = 0.04  # of the heaviest piece's summed opacity


class ScoredFinding(Finding):
    is_relative = False

    def __init__(
        self, things: Things, score: float, heat: Callable[[], Tensor], name: str, asked: Queries | int
    ) -> None:
        """`heat` computes [N,3]. `asked` is the query, or the Gaussian that was clicked."""
        super().__init__(things, score)
        self._heat, self._name, self.asked = heat, name, asked

    @cached_property
    def level(self) -> int:  # type: ignore[override]
        best = self.heat.topk(min(len(self.heat), 50), dim=0).values.mean(
            0
        )  # a near tie goes to the coarser level
        return 3 if isinstance(self.asked, int) else int((best * torch.tensor([1, 1.05, 1.1])).argmax()) + 1

    def heat_of(self, ids: Tensor | None) -> Tensor:
        return self._heat() if ids is None else self.heat[ids.cpu()]

    def _instances(self, level: int, threshold: float) -> list[Thing]:
        splats, heat = self.things.splats, self.heat_at(level)
        opacities, is_drawn = (
            splats.opacities.numpy(),
            torch.from_numpy(drawn(splats)),
        )
        is_solid = is_drawn & (
            splats.opacities >= splats.opacities[is_drawn].median().clamp(max=_LEAST_OPACITY)
        )
        rows = (is_solid & (heat >= threshold)).nonzero()[:, 0].numpy()
        pieces = Graph(splats, rows).pieces(rows, opacities, _LEAST_PIECE) if len(rows) else []
        if isinstance(clicked := self.asked, int):
            pieces = sorted(
                pieces, key=lambda rows: float((splats.means[rows] - splats.means[clicked]).norm(dim=1).min())
            )
            pieces = pieces[:1] or [np.array([clicked])]
        masses = [float(opacities[rows].sum()) for rows in pieces]
        strengths = [
            np.quantile(heat[rows], 0.9) * min(1, mass / (0.3 * max(masses))) ** 0.3 + 1e-9
            for rows, mass in zip(pieces, masses, strict=True)
        ]
        is_known, instances = is_solid & ((heat > 0) | (self.things.visibility.wins > 0)), []
        is_free = is_drawn.index_fill(0, torch.from_numpy(np.concatenate([rows[:0], *pieces])), False)
        for index in np.argsort(np.negative(strengths), kind="stable")[: None if self.found else 1]:
            members = _with_inside(self.things, torch.from_numpy(pieces[index]), is_known, is_free)
            is_free[members] = False
            instances.append(
                self.things.made_of(members, self._name, self.score * strengths[index] / max(strengths))
            )
        return instances


def _with_inside(things: Things, core: Tensor, is_known: Tensor, is_free: Tensor) -> Tensor:
    """The ids `core`, and those of the free Gaussians in its hull that have no heat of their own and lie next to it."""
    means, (low, high) = things.splats.means, (corners := trimmed_corners(things.splats, core))
    near = within(means, corners + 0.1 * torch.stack([low - high, high - low])).nonzero()[:, 0]
    members, heights = torch.isin(near, core), means[near] @ _HULL_FACES.T
    is_open = is_free[near] & (heights <= heights[members].amax(0)).all(1)
    for unknown, donors in stand_ins(
        things.splats.picked(near), (is_known[near] | members).numpy(), reach=np.inf
    ):
        members[unknown] = members[donors] & is_open[unknown]
    return torch.cat([core, near[members]]).unique()
