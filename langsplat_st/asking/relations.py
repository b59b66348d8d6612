"""Narrows a query's instances down by their places and sizes, and by what rests on what."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.asking.finding import THRESHOLD, Finding
from langsplat_st.asking.nodes import NodeFinding
from langsplat_st.asking.phrases import Phrase
from langsplat_st.geometry import Camera
from langsplat_st.things.thing import Thing

_TOUCHING = 0.2  # of a thing's diagonal: the gap within which it touches another
_BESIDE = 0.6  # of the two diagonals' geometric mean
_FLAT = 0.15  # of its diagonal: the most height of a flat thing
_PAIR, _PAIR_PICKS = 1.5, 8  # the most that the two of a pair differ in size, and the picks that may be one
_LEAST_PIXELS = 4  # at 128 pixels across, for a thing to count as in view


def gap(thing: Thing, other: Thing) -> float:
    """The distance between the two, ignoring a few strays."""
    own, others = (
        t.things.splats.means[t.gaussians[:: len(t.gaussians) // most + 1]]
        for t, most in ((thing, 400), (other, 5000))
    )
    return float(np.quantile(KDTree(others.numpy()).query(own.numpy())[0], 0.02))


def overlap(thing: Thing, other: Thing) -> bool:
    return bool(np.isin(thing.gaussians, other.gaussians).any())


def _is_flat(thing: Thing) -> bool:
    return bool(thing.size[2] < _FLAT * thing.upright.diagonal)


def _is_over_or_under(thing: Thing, other: Thing) -> bool:
    margin = torch.tensor([0.1, 0.1, torch.inf]) * thing.upright.diagonal
    return bool(other.upright.holds(thing.upright.centre, margin))


def is_on(thing: Thing, other: Thing) -> bool:
    """By the tree if it knows, where a rug or a plate may lie between. Otherwise by the two boxes."""
    support, box, theirs = thing.rests_on, thing.upright, other.upright
    if support and other.kind == "surface":
        return support.id == other.id or (
            support.kind != "surface" and _is_flat(support) and is_on(support, other)
        )
    if support and other.id in (support.id, thing.things.tree and thing.things.tree.parents[support.id]):
        return True
    is_raised = bool(box.bottom > theirs.bottom + 0.3 * other.size[2] - 0.15 * thing.size[2])
    if _is_flat(other):  # the height of a plate or a rug is mostly blur
        is_raised = box.top > theirs.top - 0.5 * float(other.size[2]) and box.diagonal < theirs.diagonal
    is_placed = other.kind == "surface" or (is_raised and _is_over_or_under(thing, other))
    return bool(is_placed) and gap(thing, other) < _TOUCHING * box.diagonal


def _is_under(thing: Thing, other: Thing) -> bool:
    is_lower = (
        thing.upright.top < other.upright.top
        and thing.upright.bottom < other.upright.bottom + 0.2 * other.size[2]
    )
    return bool(is_lower) and (_is_over_or_under(thing, other) or _is_over_or_under(other, thing))


def _is_next_to(thing: Thing, other: Thing) -> bool:
    own = thing.upright.diagonal
    is_close = gap(thing, other) < _BESIDE * (
        own if other.kind == "surface" else (own * other.upright.diagonal) ** 0.5
    )
    return is_close and not (is_on(thing, other) or is_on(other, thing))


class PlacedFinding(Finding):
    """The finding of a text with words about place. Its heat is 1 on the instances that fit them."""

    full_pixel = 1.0

    def __init__(
        self,
        phrase: Phrase,
        subject: Finding,
        landmarks: Finding | None,
        view: tuple[str | None, Camera] | None,
    ) -> None:
        """`view` is the name, if any, and the camera in which left and right are meant. None chooses one."""
        super().__init__(subject.things, subject.score)
        self._phrase, self._subject, self._landmarks, self.level = phrase, subject, landmarks, subject.level
        self._camera: Camera | None = None
        self.view: str | None = None
        words = f'Looked for "{phrase.thing}"'
        if landmarks:
            words += f', {"not " * phrase.is_negated}{phrase.relation} "{phrase.landmark}"'
        if phrase.pick:
            words += f", and took the {phrase.pick}"
        if {phrase.pick, phrase.relation} & {"leftmost", "rightmost", "left of", "right of"}:
            self.view, self._camera = view or self._overview()
            words += f", as seen in view {self.view}" if self.view else ", as this camera sees them"
        self.understood = " ".join(
            filter(None, [f"{words}.", phrase.caveat, landmarks.understood if landmarks else None])
        )

        fitting, self.reason = self._fitting(self.level, THRESHOLD), subject.reason
        self._kept = {(self.level, THRESHOLD): fitting or subject.instances()[:1]}
        if subject.found:
            self.score = fitting[0].score if fitting else 0.0
        if subject.found and not fitting:
            is_lost = landmarks and not landmarks.found
            self.reason = (
                f'"{phrase.landmark}" was not found.'
                if is_lost
                else f'"{phrase.thing}" was found, but not there.'
            )

    def heat_of(self, ids: Tensor | None) -> Tensor:
        return self._marked if ids is None else self._marked[ids.cpu()]

    @cached_property
    def _marked(self) -> Tensor:
        heat = torch.zeros(len(self.things.splats), 1)
        for instance in self.instances():
            heat[instance.gaussians] = 1
        return heat.expand(-1, 3)

    def _instances(self, level: int, threshold: float) -> list[Thing]:
        return self._fitting(level, threshold) or self._subject.instances(level, threshold)[:1]

    def _fitting(self, level: int, threshold: float) -> list[Thing]:
        subject, landmarks, pick = self._subject, self._landmarks, self._phrase.pick
        if not subject.found or (landmarks and not landmarks.found):
            return []
        things = self._in_view(subject.instances(level, threshold))
        if len(things) == 1 and pick in ("leftmost", "rightmost") and isinstance(subject, NodeFinding):
            # The words imply a pair, so the next best match will do as the other one if it is of about the same size.
            likeliest = subject.picks.nodes[np.argsort(-subject.picks.chances, kind="stable")[:_PAIR_PICKS]]
            others = self._in_view([self.things[node] for node in likeliest if node != things[0].id])
            alike = [t for t in others if 1 / _PAIR < t.upright.diagonal / things[0].upright.diagonal < _PAIR]
            things += [replace(other, score=things[0].score) for other in alike[:1]]
        if landmarks:
            related = self._related(things, self._in_view(landmarks.instances()))
            things = [thing for thing in things if (thing in related) != self._phrase.is_negated]
        measures: dict[str, Callable[[Thing], float]] = {
            "leftmost": lambda thing: -self._across(thing),
            "rightmost": self._across,
            "largest": lambda thing: thing.upright.diagonal,
            "smallest": lambda thing: -thing.upright.diagonal,
            "tallest": lambda thing: float(thing.size[2]),
        }
        return [max(things, key=measures[pick])] if pick and things else things

    def _related(self, things: Sequence[Thing], landmarks: Sequence[Thing]) -> list[Thing]:
        pairs = [(a, b) for a in things for b in landmarks if not torch.equal(a.gaussians, b.gaussians)]
        if self._phrase.relation in ("nearest to", "farthest from"):
            gaps: dict[Thing, float] = {}
            for thing, landmark in pairs:
                gaps[thing] = min(gaps.get(thing, torch.inf), gap(thing, landmark))
            return sorted(gaps, key=gaps.__getitem__, reverse=self._phrase.relation != "nearest to")[:1]
        tests: dict[str | None, Callable[[Thing, Thing], bool]] = {
            "on": is_on,
            "with": lambda thing, landmark: overlap(thing, landmark) or is_on(landmark, thing),
            "under": _is_under,
            "above": lambda thing, landmark: _is_under(landmark, thing),
            "next to": _is_next_to,
            "left of": lambda thing, landmark: self._across(thing) < self._across(landmark),
            "right of": lambda thing, landmark: self._across(thing) > self._across(landmark),
        }
        return [thing for thing, landmark in pairs if tests[self._phrase.relation](thing, landmark)]

    def _in_view(self, things: Sequence[Thing]) -> list[Thing]:
        """Where left and right matter, only those that the camera shows."""
        if not self._camera:
            return list(things)
        ids = self.things.visibility.renderer.ids(self._camera.reduced(128), 1, seed=0).cpu()
        return [thing for thing in things if torch.isin(ids, thing.gaussians).sum() >= _LEAST_PIXELS]

    def _across(self, thing: Thing) -> float:
        assert self._camera is not None
        x, _, z = self._camera.viewmat[:3, :3] @ thing.upright.centre + self._camera.viewmat[:3, 3]
        return float(torch.atan2(x, z))

    def _overview(self) -> tuple[str, Camera]:
        """The view that shows the most of the instances, and shows them largest."""
        owners, visibility = (
            torch.zeros(len(self.things.splats) + 1, dtype=torch.long),
            self.things.visibility,
        )
        instances = [
            *self._subject.instances(),
            *(self._landmarks.instances()[:1] if self._landmarks else []),
        ]
        for number, instance in enumerate(instances, 1):
            owners[instance.gaussians] = number
        merits = {
            name: float(owners[ids[0]].flatten().bincount()[1:].log1p().sum())
            for name, ids in visibility.ids.items()
        }
        name = max(merits, key=merits.__getitem__)
        return name, visibility.cameras[name]
