"""Findings in a scene that has a tree. Their instances are its nodes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.finding import THRESHOLD, Finding
from langsplat_st.fields import SegmentField
from langsplat_st.fields.queries import FOUND
from langsplat_st.models.masks import LEVELS
from langsplat_st.things.thing import Thing, Things
from langsplat_st.things.tree import Tree

_LATER_HEAT = 0.85  # of an instance after the first
_GUESS_HEAT = 0.3  # of a pick that is not an instance, at most
_PART_HEAT = 0.12  # the most by which a part of the first instance is hotter than the rest of it
_OTHER_LEVELS = 0.05


class Picks(NamedTuple):
    """Nodes that do not overlap, best first."""

    nodes: np.ndarray
    chances: np.ndarray  # that each is what was asked for
    gaps: np.ndarray  # in logits, behind the first

    @classmethod
    def certain(cls, nodes: list[int] | np.ndarray) -> "Picks":
        return cls(np.array(nodes, int), np.ones(len(nodes)), np.zeros(len(nodes)))

    def led_by(self, certain: list[int], tree: Tree) -> "Picks":
        """These nodes first, and then the picks that do not overlap them."""
        certain = [node for node in certain if not set(tree.above(node)[1:]) & set(certain)]
        if not certain:
            return self
        is_other = ~np.isin(
            self.nodes, [*tree.holds[certain].indices, *(n for c in certain for n in tree.above(c))]
        )
        later = self.nodes[is_other], self.chances[is_other], self.gaps[is_other] + 1e-3
        return Picks(*map(np.concatenate, zip(Picks.certain(certain), later, strict=True)))

    def among(self, is_wanted: np.ndarray) -> "Picks":
        """The picks that `is_wanted` [T] marks, the surest first. If there is none, the first, as a mere guess."""
        if not (is_kept := is_wanted[self.nodes]).any():
            return Picks(self.nodes[:1], 0 * self.chances[:1], self.gaps[:1])
        kept = np.flatnonzero(is_kept)[np.argsort(-self.chances[is_kept], kind="stable")]
        return Picks(self.nodes[kept], self.chances[kept], np.abs(self.gaps[kept] - self.gaps[kept[0]]))

    @property
    def listed(self) -> np.ndarray:
        """The places of those that are instances, surest first. The first pick always is one."""
        order = np.argsort(-self.chances, kind="stable")
        return order[(self.chances[order] >= FOUND) | (order == 0)]


class NodeFinding(Finding):
    def __init__(
        self,
        things: Things,
        field: SegmentField,
        picks_at: Callable[[int | None], Picks],
        level: int = 0,
        fits: np.ndarray | None = None,
    ) -> None:
        """`picks_at` gives the picks among the nodes of one level, or for None, among all.

        The finding's `level` is that of the best pick, unless it is given. `fits` [T] are those of the query.
        """
        self._fits = fits
        assert things.tree is not None
        self._tree, self._field, self._picks_at, self.picks = things.tree, field, picks_at, picks_at(None)
        self.level = level or int(self._tree.levels[self.picks.nodes[:1]].max(initial=1))
        super().__init__(things, float(self.picks.chances.max(initial=0)))
        self._values = torch.from_numpy(np.stack(list(map(self._node_heat, LEVELS)), 1)).to(
            things.owners.device
        )

    def heat_of(self, ids: Tensor | None) -> Tensor:
        owners = self.things.owners
        return self._values.index_select(0, owners if ids is None else owners[ids.to(owners.device)])

    def _picks(self, level: int) -> Picks:
        return self.picks if level == self.level else self._picks_at(level)

    def _node_heat(self, level: int) -> np.ndarray:
        """[T]. It has long tails, so that a view which shows no instance still has a best guess."""
        picks = self._picks(level)
        heat = _GUESS_HEAT * (1 + picks.gaps) ** -5.0
        heat[picks.listed] = np.where(picks.gaps[picks.listed] > 0, _LATER_HEAT, 1)
        holds = self._tree.holds[picks.nodes]
        heat = heat @ holds
        if self._fits is not None and len(picks.nodes):
            # Within the first instance, a part that fits better than all of it is hottest: the onion in the bowl.
            inside = holds[[0]].indices
            leads = (self._fits[inside] - self._fits[picks.nodes[0]]).clip(0, 1)
            leads = (self._tree.holds[inside][:, inside].T * leads).max(axis=1).toarray().ravel()
            heat[inside] -= _PART_HEAT * (leads.max() - leads)
        return (heat * (1 if level == self.level else _OTHER_LEVELS)).astype(np.float32)

    def _instances(self, level: int, threshold: float) -> list[Thing]:
        picks = self._picks(level)
        listed = [
            replace(self.things[picks.nodes[i]], score=min(self.score, float(picks.chances[i])))
            for i in picks.listed
        ]
        listed = listed if self.found else listed[:1]
        if threshold == THRESHOLD:
            return listed
        shares, is_free = self._field.members(threshold), np.ones(len(self._tree.owners), bool)
        for thing in listed:
            is_free[thing.gaussians.numpy()] = False
        for index, thing in enumerate(listed):
            own, others = thing.gaussians.numpy(), shares[[self._tree.sources[thing.id, 0]]].indices
            rows = (
                np.union1d(own, others[is_free[others]])
                if threshold < THRESHOLD
                else np.intersect1d(own, others)
            )
            is_free[rows] = False
            listed[index] = thing.with_gaussians(torch.from_numpy(rows).long()) if len(rows) else thing
        return listed
