"""Applies a log of edits to the tree that the build chose."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import torch

from langsplat_st.editing.edits import Edit, Piece
from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.things.corrections import Corrections
from langsplat_st.things.resting import support_of
from langsplat_st.things.sets import SAME_IOU
from langsplat_st.things.tree import KINDS, PART, SURFACE, THING, Tree, holding, nearest_above

_MATCHING_IOU = (
    0.5  # after a rebuild, a node that fits an edit's Gaussians this well is the one that was meant
)
_LIKE_IOU = 0.25  # a new thing takes the embedding of a node that fits it this well
_NEARLY_ALL = 0.9


class Edited(NamedTuple):
    tree: Tree
    corrections: Corrections
    ids: dict[str, int]  # for each edit's key, the id that its first thing has now


def edited(built: Tree, edits: Sequence[Edit], placed: Splats) -> Edited:
    """`placed` are the splats after the edits' moves."""
    if not any(edit.things for edit in edits):
        return Edited(built, Corrections(), {})
    draft = _Draft(built)
    ids = {edit.key: draft.apply(edit) for edit in edits if edit.things}
    return Edited(draft.finished(placed), draft.corrections, ids)


class _Draft:
    """A tree that is being changed. Ids never shift: a node that goes is left empty, and a new one comes last."""

    def __init__(self, built: Tree) -> None:
        # Its arrays change, so its cached properties must not be used.
        tree = Tree(**{field.name: getattr(built, field.name).copy() for field in fields(Tree)})
        self._tree, self.corrections = replace(tree, names=built.names.astype(object)), Corrections()
        self._own = np.bincount(built.owners, minlength=len(built))  # each node's Gaussians, less its parts'
        self._first_counts = self._totals(self._own)
        self._pixels_each = float(built.pixels.sum() / max(self._first_counts.sum(), 1))
        self._is_removed = np.zeros(len(built.owners), bool)
        self._unsettled = set[int]()  # things whose support has to be found again

    def apply(self, edit: Edit) -> int:
        if edit.action == "dismiss":
            return self._dismiss(edit.things[0])
        nodes = [self._claimed(piece) for piece in edit.things[: 1 if edit.action == "keep" else None]]
        if edit.action in ("remove", "move"):
            for piece in (piece for piece in edit.carried if piece.id):
                self._claimed(piece)
            self._take_out(edit.rows, edit.action == "remove")
            self._unsettled.update(nodes)
        elif edit.action == "merge":
            return self._merge(list(dict.fromkeys(filter(None, nodes))))
        elif nodes[0]:
            self._rename(nodes[0], edit.name)
            if edit.action == "keep":
                if len(edit.things) > 1 and len(rows := self._left_of(edit.things[1])):
                    was_inside = self._is_below(nodes[0])
                    self._give(nodes[0], rows)
                    self._tree.kinds[self._is_below(nodes[0]) & ~was_inside] = (
                        PART  # they were only its pieces
                    )
                self._list(nodes[0])
        return nodes[0]

    def finished(self, placed: Splats) -> Tree:
        notes, counts, first = self.corrections, self._totals(self._own), self._first_counts
        for node in np.flatnonzero(counts == 0)[1:].tolist():
            self._dissolve(node, "left with no Gaussians by another edit")
        notes.changed |= set(np.flatnonzero(counts[: len(first)] != first).tolist())
        notes.changed -= {0, *notes.gone}
        tree = replace(self._tree, names=self._tree.names.astype(str))
        for node in notes.changed:
            box = UprightBox.around(placed.means[tree.rows(node)], torch.tensor(placed.up))
            tree.boxes[node], is_old = torch.vstack(box).numpy(), node < len(first) and first[node]
            tree.pixels[node] = counts[node] * (
                tree.pixels[node] / first[node] if is_old else self._pixels_each
            )
        tree.rests_on[tree.kinds != THING] = 0
        is_unsettled = (tree.rests_on > 0) & (tree.kinds[tree.rests_on] == PART)
        is_unsettled[list(self._unsettled)] = True
        labels, weights = tree.wholes[tree.owners], placed.opacities.numpy()
        for node in np.flatnonzero(is_unsettled & (tree.kinds == THING)).tolist():
            rows = tree.rows(node)
            tree.rests_on[node] = support_of(node, rows, tree.box, placed.means, labels, tree.kinds, weights)
        return tree

    def _totals(self, own: np.ndarray) -> np.ndarray:
        """[T]: adds to each node's value those of all its parts."""
        return holding(self._tree.parents).astype(np.int64) @ own

    def _overlaps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[T] each: how many Gaussians a node has, how many of those are among `rows`, and the IoU."""
        inside = np.bincount(self._tree.owners[rows], minlength=len(self._own))
        counts, shared = self._totals(np.stack([self._own, inside], 1)).T
        return counts, shared, shared / (counts + len(rows) - shared)

    def _left_of(self, piece: Piece) -> np.ndarray:
        return piece.rows[~self._is_removed[piece.rows]]

    def _claimed(self, piece: Piece) -> int:
        """A node that has exactly the piece's Gaussians. If there is none, one is mended or added."""
        if not len(rows := self._left_of(piece)):
            return 0
        tree, ious = self._tree, self._overlaps(rows)[2]
        node = piece.id if 0 < piece.id < len(tree) and ious[piece.id] == 1 else int(ious.argmax())
        if ious[node] < (_MATCHING_IOU if piece.id else SAME_IOU):
            node = self._added(node if ious[node] > _LIKE_IOU and tree.kinds[node] != SURFACE else 0)
        if node >= len(ious) or ious[node] < 1:
            self._give(node, rows)
        if node >= len(ious) or self._tree.kinds[node] == PART != KINDS.index(piece.kind):
            self._tree.names[node] = piece.name
            if piece.kind != "part":
                self._list(node)
                self._tree.kinds[node] = KINDS.index(piece.kind)
        return node

    def _added(self, like: int) -> int:
        """A new part with no Gaussians, and with the embedding of another node."""
        arrays = {field.name: getattr(self._tree, field.name) for field in fields(Tree)[1:]}
        tree = replace(self._tree, **{k: np.concatenate([v, v[[like]]]) for k, v in arrays.items()})
        tree.parents[-1], tree.kinds[-1], tree.rests_on[-1] = 0, PART, 0
        self._tree, self._own = tree, np.append(self._own, 0)
        return len(tree) - 1

    def _give(self, node: int, rows: np.ndarray) -> None:
        """Makes these the node's Gaussians. The nodes that mostly lie among them become its parts."""
        tree, (counts, shared, _) = self._tree, self._overlaps(rows)
        is_other = (tree.kinds != SURFACE) & ~self._is_below(node)
        is_around = is_other & (shared > _NEARLY_ALL * len(rows)) & (counts > len(rows))
        is_inside = shared > np.where(tree.kinds == THING, _NEARLY_ALL, 0.5) * counts
        is_inside &= (tree.kinds != SURFACE) & ~is_around
        is_inside[node] = True
        outside = nearest_above(tree.parents, ~is_inside)
        dropped = np.setdiff1d(np.flatnonzero(is_inside[tree.owners]), rows, assume_unique=True)
        self._set_owners(dropped, outside[tree.owners[dropped]])
        self._set_owners(rows[~is_inside[tree.owners[rows]]], node)
        inner_parents = np.where(is_inside[tree.parents], tree.parents, node)
        tree.parents[:] = np.where(is_inside, inner_parents, outside[tree.parents])
        tree.parents[node] = np.where(is_around, counts, np.inf).argmin()
        self.corrections.changed.add(node)
        self._unsettled.add(node)

    def _take_out(self, rows: np.ndarray, is_removed: bool) -> None:
        """Parts these Gaussians from all the nodes that also have others."""
        tree, (counts, shared, _) = self._tree, self._overlaps(rows)
        is_inside = (shared == counts) & (counts > 0)
        self._set_owners(rows if is_removed else rows[~is_inside[tree.owners[rows]]], 0)
        tree.parents[is_inside & ~is_inside[tree.parents]] = 0
        self._is_removed[rows] |= is_removed
        self._unsettled.update(np.flatnonzero(is_inside[tree.rests_on] & ~is_inside).tolist())
        for node in np.flatnonzero(is_inside).tolist():
            self.corrections.changed.add(node)
            if is_removed:
                self._dissolve(node, "removed")

    def _merge(self, nodes: list[int]) -> int:
        if not nodes:
            return 0
        tree, first = self._tree, nodes[0]
        rows = np.flatnonzero(np.any([self._is_below(node) for node in nodes], axis=0)[tree.owners])
        weights = np.bincount(
            tree.sources[nodes].ravel(), (tree.weights[nodes].T * tree.pixels[nodes]).T.ravel()
        )
        best = np.argsort(-weights, kind="stable")[: tree.sources.shape[1]]
        tree.weights[first], tree.sources[first, : len(best)] = 0, best
        tree.weights[first, : len(best)] = weights[best] / max(weights[best].sum(), 1e-30)
        for other in nodes[1:]:
            tree.rests_on[tree.rests_on == other] = first
            self._dissolve(other, f"merged into #{first}")
        self._give(first, rows)
        self._list(first)
        return first

    def _dismiss(self, piece: Piece) -> int:
        tree, ious = self._tree, self._overlaps(piece.rows)[2]
        # After a rebuild, the listed thing that fits is meant, even if one of its parts fits better.
        listed = ious * (tree.kinds != PART)
        node = int((listed if listed.max() >= _MATCHING_IOU and piece.kind != "part" else ious).argmax())
        if ious[node] < _MATCHING_IOU:
            return 0
        tree.kinds[node], tree.chances[node], tree.scores[node] = PART, 0, 0
        is_stop = tree.kinds != PART
        is_stop[node] = True
        self.corrections.muted.update(np.flatnonzero(nearest_above(tree.parents, is_stop) == node).tolist())
        return node

    def _rename(self, node: int, name: str) -> None:
        tree, notes = self._tree, self.corrections
        if node not in notes.given and tree.names[node] not in ("", name):
            notes.replaced[node] = tree.names[node]
        tree.names[node] = notes.given[node] = name
        tree.scores[node] = 1

    def _list(self, node: int) -> None:
        tree = self._tree
        if tree.kinds[node] == PART:
            tree.kinds[node] = THING
            self._unsettled.add(node)
        tree.chances[node] = tree.scores[node] = 1
        self.corrections.muted -= set(np.flatnonzero(self._is_below(node) & (tree.chances > 0)).tolist())

    def _dissolve(self, node: int, why: str) -> None:
        """Gives a node's Gaussians and parts to its parent."""
        tree, notes = self._tree, self.corrections
        if self._own[node]:
            self._set_owners(np.flatnonzero(tree.owners == node), tree.parents[node])
        tree.parents[tree.parents == node] = tree.parents[node]
        tree.parents[node], tree.kinds[node], tree.chances[node] = 0, PART, 0
        notes.gone.setdefault(node, why)
        notes.muted.add(node)

    def _set_owners(self, rows: np.ndarray, nodes: np.ndarray | int) -> None:
        owners = self._tree.owners
        self._own -= np.bincount(owners[rows], minlength=len(self._own))
        owners[rows] = nodes
        self._own += np.bincount(owners[rows], minlength=len(self._own))

    def _is_below(self, node: int) -> np.ndarray:
        """[T] bool: the node and its parts."""
        return nearest_above(self._tree.parents, np.arange(len(self._own)) == node) == node
