"""Narrows a query's instances down by their places and sizes, which come from their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.scene.bodies import Body
from langsplat_st.scene.finding import THRESHOLD, Finding
from langsplat_st.scene.instances import Instance
from langsplat_st.scene.phrases import Phrase
from langsplat_st.support.caches import RecentValues
from langsplat_st.views.visibility import SceneVisibility

_TOUCHING = 0.2  # of a thing's diagonal: the gap within which it touches another
_BESIDE = 0.6  # of the two diagonals' geometric mean
_FLAT = 0.15  # of its diagonal: the most height of a flat thing
_PAIR = 1.5  # the most that the two things of a pair differ in size
_LEAST_PIXELS = 4  # at 128 pixels across, for a thing to count as in view


@dataclass(frozen=True, eq=False)
class _Body(Body):
    instance: Instance

    @property
    def height(self) -> float:
        return float(self.box.size[2])

    def is_over_or_under(self, other: "_Body") -> bool:
        margin = torch.tensor([0.1 * self.diagonal, 0.1 * self.diagonal, torch.inf])
        return bool(other.box.holds(self.box.centre, margin))

    def is_on(self, other: "_Body") -> bool:
        is_raised = self.box.bottom > other.box.bottom + 0.3 * other.height - 0.15 * self.height
        if other.height < _FLAT * other.diagonal:  # the height of a plate or a rug is mostly blur
            is_raised = self.box.top > other.box.top - 0.5 * other.height and self.diagonal < other.diagonal
        return is_raised and self.is_over_or_under(other) and self.gap(other) < _TOUCHING * self.diagonal

    def is_under(self, other: "_Body") -> bool:
        is_lower = self.box.top < other.box.top and self.box.bottom < other.box.bottom + 0.2 * other.height
        return is_lower and (self.is_over_or_under(other) or other.is_over_or_under(self))

    def is_next_to(self, other: "_Body") -> bool:
        is_close = self.gap(other) < _BESIDE * (self.diagonal * other.diagonal) ** 0.5
        return is_close and not (self.is_on(other) or other.is_on(self))


class PlacedFinding(Finding):
    """The finding of a text with words about place. Its heat is 1 on the instances that fit them."""

    def __init__(
        self,
        phrase: Phrase,
        things: Finding,
        landmarks: Finding | None,
        visibility: SceneVisibility,
        up: Tensor,
        view: tuple[str | None, Camera] | None,
    ) -> None:
        """`view` is the name, if any, and the camera in which left and right are meant. None chooses one."""
        self._phrase, self._things, self._landmarks = phrase, things, landmarks
        self._visibility, self._up, self.match = (
            visibility,
            up,
            things.match._replace(view=None, regions=None),
        )
        self._camera: Camera | None = None
        self._kept: RecentValues[tuple[int | None, float], list[Instance]] = RecentValues(2)
        self.view: str | None = None
        self.understood = f'Looked for "{phrase.thing}"'
        if landmarks:
            self.understood += f', {phrase.relation} "{phrase.landmark}"'
        if phrase.pick:
            self.understood += f", and took the {phrase.pick}"
        if {phrase.pick, phrase.relation} & {"leftmost", "rightmost", "left of", "right of"}:
            self.view, self._camera = view or self._overview()
            self.understood += f", as seen in view {self.view}" if self.view else ", as this camera sees them"
        self.understood = " ".join(
            filter(None, [f"{self.understood}.", phrase.caveat, landmarks.understood if landmarks else None])
        )

        fitting = self._kept.get((None, THRESHOLD), self._fitting)
        self.found, self.reason = bool(fitting), things.reason
        self.score = fitting[0].score if fitting else 0.0 if things.found else things.score
        if things.found and landmarks and not landmarks.found:
            self.reason = (
                f'"{phrase.landmark}" was not found. To match the text as a whole, put it in double quotes.'
            )
        elif things.found and not fitting:
            self.reason = f'"{phrase.thing}" was found, but not there.'

    @cached_property
    def heat(self) -> Tensor:
        heat = torch.zeros(len(self._visibility.renderer.splats), 1)
        for instance in self.instances():
            heat[instance.gaussians] = 1
        return heat.expand(-1, 3)

    @cached_property
    def level(self) -> int:
        return self._things.level

    def instances(self, level: int | None = None, threshold: float = THRESHOLD) -> list[Instance]:
        return (
            self._kept.get((level, threshold), self._fitting) or self._things.instances(level, threshold)[:1]
        )

    def _fitting(self, options: tuple[int | None, float]) -> list[Instance]:
        level, threshold = options
        if not self._things.found or (self._landmarks and not self._landmarks.found):
            return []
        bodies = self._bodies(self._things.instances(level, threshold))
        if len(bodies) == 1 and self._phrase.pick in ("leftmost", "rightmost"):
            # The words imply a pair, so a weak match of about the same size will do as the other one.
            others = self._bodies(self._things.with_lookalikes().instances(level, threshold))
            only = bodies[0]
            bodies += [
                replace(other, instance=replace(other.instance, score=only.instance.score))
                for other in others
                if 1 / _PAIR < other.diagonal / only.diagonal < _PAIR and not other.is_one_with(only)
            ]
        if self._landmarks:
            bodies = self._related(bodies, self._bodies(self._landmarks.instances()))
        measures: dict[str, Callable[[_Body], float]] = {
            "leftmost": lambda body: -self._across(body),
            "rightmost": self._across,
            "largest": lambda body: body.diagonal,
            "smallest": lambda body: -body.diagonal,
            "tallest": lambda body: body.height,
        }
        if self._phrase.pick and bodies:
            bodies = [max(bodies, key=measures[self._phrase.pick])]
        return [body.instance for body in bodies]

    def _related(self, bodies: Sequence[_Body], landmarks: Sequence[_Body]) -> list[_Body]:
        pairs = [
            (body, landmark)
            for body in bodies
            for landmark in landmarks
            if not torch.equal(body.instance.gaussians, landmark.instance.gaussians)
        ]
        if self._phrase.relation in ("nearest to", "farthest from"):
            gaps: dict[_Body, float] = {}
            for body, landmark in pairs:
                gaps[body] = min(gaps.get(body, torch.inf), body.gap(landmark))
            return sorted(gaps, key=gaps.__getitem__, reverse=self._phrase.relation != "nearest to")[:1]
        tests: dict[str | None, Callable[[_Body, _Body], bool]] = {
            "on": _Body.is_on,
            "under": _Body.is_under,
            "above": lambda body, landmark: landmark.is_under(body),
            "next to": _Body.is_next_to,
            "left of": lambda body, landmark: self._across(body) < self._across(landmark),
            "right of": lambda body, landmark: self._across(body) > self._across(landmark),
        }
        return list(dict.fromkeys(body for body, other in pairs if tests[self._phrase.relation](body, other)))

    def _bodies(self, instances: Sequence[Instance]) -> list[_Body]:
        """Where left and right matter, only the instances that are in view."""
        renderer = self._visibility.renderer
        if self._camera:
            ids = renderer.ids(self._camera.reduced(128), 1, seed=0).cpu()
            instances = [i for i in instances if torch.isin(ids, i.gaussians).sum() >= _LEAST_PIXELS]
        return [
            _Body(**vars(Body.of(i.gaussians, renderer.splats.means, self._up)), instance=i)
            for i in instances
        ]

    def _across(self, body: _Body) -> float:
        assert self._camera is not None
        x, _, z = self._camera.viewmat[:3, :3] @ body.box.centre + self._camera.viewmat[:3, 3]
        return float(torch.atan2(x, z))

    def _overview(self) -> tuple[str, Camera]:
        """The view that shows the most of the instances, and shows them largest."""
        owners = torch.zeros(len(self._visibility.renderer.splats) + 1, dtype=torch.long)
        instances = [*self._things.instances(), *(self._landmarks.instances()[:1] if self._landmarks else [])]
        for number, instance in enumerate(instances, 1):
            owners[instance.gaussians] = number
        merits = {
            name: float(owners[ids[0]].flatten().bincount()[1:].log1p().sum())
            for name, ids in self._visibility.ids.items()
        }
        name = max(merits, key=merits.__getitem__)
        return name, self._visibility.cameras[name]
