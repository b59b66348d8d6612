"""The splats as the removals and moves of a log leave them."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from langsplat_st.editing import filling
from langsplat_st.editing.edits import Edit
from langsplat_st.formats.frames import transformed
from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import rows_within
from langsplat_st.geometry.offsets import NO_OFFSET
from langsplat_st.geometry.splats import concatenated
from langsplat_st.render.renderer import Renderer
from langsplat_st.render.staged import StagedRenderer
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.user_folders import cache_folder
from langsplat_st.things.tree import SURFACE, Tree

MADE_UP = "made_up"  # the property that is 1 for a Gaussian of a filled hole


class Stage:
    """`placed` has the scene's own N rows: moved ones are at their new place, and removed ones are transparent."""

    def __init__(self, base: Renderer, edits: Sequence[Edit], built: Callable[[], Tree]) -> None:
        """`base` draws the scene's own splats. `built` gives the build's tree, and is called only to fill holes."""
        self.steps, self._base = steps_of(edits), base
        self.placed, self.is_removed = base.splats, torch.zeros(len(base.splats), dtype=torch.bool)
        if self.steps:
            self.placed = _copy(base.splats, self.steps)
        for step in self.steps:
            _apply(step, self.placed, torch.from_numpy(step.rows))
            self.is_removed[step.rows] |= step.action == "remove"
        self._filled = _Filled(base, self.steps, self.placed, built)
        self.renderer = StagedRenderer(base, self.placed, self._filled.drawn) if self.steps else base

    def staged(self, fill: bool) -> Splats:
        """The Gaussians that are left, and then the made-up ones."""
        if not self.steps:
            return self.placed
        return (
            self._filled.whole()[0].picked(self._is_shown()) if fill else self.placed.picked(~self.is_removed)
        )

    def staged_rows(self) -> Tensor:
        """The scene's row that each of `staged(fill=True)` is, or stands for."""
        return self._filled.whole()[1][self._is_shown()] if self.steps else torch.arange(len(self.placed))

    def _is_shown(self) -> Tensor:
        _, sources, is_covered = self._filled.whole()
        return ~self.is_removed[sources] & ~is_covered


def steps_of(edits: Sequence[Edit]) -> tuple[Edit, ...]:
    return tuple(edit for edit in edits if edit.action in ("remove", "move"))


class _Filled:
    """Goes through the steps again, and fills the hole that each leaves in the scene as it then is."""

    def __init__(
        self, base: Renderer, steps: Sequence[Edit], placed: Splats, built: Callable[[], Tree]
    ) -> None:
        self._base, self._steps, self._placed, self._built = base, steps, placed, built
        self._lock = threading.Lock()

    def whole(self) -> tuple[Splats, Tensor, Tensor]:
        """All M Gaussians, their sources [M], and which [M] a fill has replaced."""
        with self._lock:
            return self._whole

    def drawn(self) -> tuple[Renderer, Tensor]:
        with self._lock:
            return self._drawn

    @cached_property
    def _drawn(self) -> tuple[Renderer, Tensor]:
        return self._base.with_splats(self._whole[0]), self._whole[1].to(self._base.device)

    @cached_property
    def _whole(self) -> tuple[Splats, Tensor, Tensor]:
        tree, count = self._built(), len(self._placed)
        labels = tree.wholes[tree.owners]
        labels = np.where(tree.kinds[labels] == SURFACE, -labels, labels)
        own = _copy(self._base.splats, self._steps)
        made, sources = _bare(own).picked(torch.arange(0)), torch.arange(count)
        is_covered, is_lifted = torch.zeros(count, dtype=torch.bool), np.zeros(count, bool)
        for step in self._steps:
            is_taken = torch.zeros(count, dtype=torch.bool).index_fill_(0, torch.from_numpy(step.rows), True)
            # A thing that has been moved before stands on a floor that is whole.
            for gone in filling.apart(own, [piece.rows[~is_lifted[piece.rows]] for piece in step.things]):
                is_lifted[gone] = True
                corners = filling.reach_of(own.means[gone])
                rows = torch.cat([rows_within(own.means, corners), count + rows_within(made.means, corners)])
                near = concatenated(
                    [_bare(own).picked(rows[rows < count]), made.picked(rows[rows >= count] - count)]
                )
                is_left = ~is_taken[sources[rows]] & (near.opacities > 0)
                rows, lost = rows[is_left], near.picked(is_taken[sources[rows]])
                fill = _cached_fill(
                    near.picked(is_left),
                    labels[sources[rows]],
                    _bare(own).picked(torch.from_numpy(gone)),
                    lost,
                )
                covered = rows[fill.covered]
                own.opacities[covered[covered < count]] = made.opacities[
                    covered[covered >= count] - count
                ] = 0
                is_covered[covered] = True
                made = concatenated([made, fill.splats])
                sources = torch.cat([sources, sources[rows[fill.sources]]])
                is_covered = torch.cat([is_covered, torch.zeros(len(fill.splats), dtype=torch.bool)])
            _apply(step, own, torch.from_numpy(step.rows))
            _apply(step, made, is_taken[sources[count:]].nonzero()[:, 0])
        marks = own.extras.get(MADE_UP, np.zeros(count, np.uint8))
        made = replace(
            made, offset=own.offset, extras={k: np.zeros(len(made), v.dtype) for k, v in own.extras.items()}
        )
        splats = concatenated([own, made])
        marks = np.concatenate([marks, np.ones(len(made), marks.dtype)])
        return (
            replace(splats, extras=splats.extras | {MADE_UP: marks}, elements=own.elements),
            sources,
            is_covered,
        )


def _cached_fill(near: Splats, labels: np.ndarray, gone: Splats, taken: Splats) -> filling.Fill:
    """The user's cache keeps each fill, so that a scene with many removals opens quickly."""
    inputs = [
        *near.geometry,
        near.sh,
        gone.means,
        taken.means,
        torch.tensor([filling.VERSION, *(near.up or ())]),
    ]
    key = digest({str(i): values.numpy() for i, values in enumerate(inputs)} | {"labels": labels})
    path = cache_folder() / "fills" / f"{key[:24]}.npz"
    with suppress(InputError):
        *tensors, sources, covered = (
            torch.from_numpy(values) for _, values in sorted(read_arrays(path).items())
        )
        means, quats, scales, opacities, sh = tensors
        return filling.Fill(
            Splats(means, quats, scales, opacities, sh, antialiased=near.antialiased), sources, covered
        )
    fill = filling.fill(near, labels, gone, taken)
    with suppress(InputError):  # the cache folder may be read-only
        tensors = [*fill.splats.geometry, fill.splats.sh, fill.sources, fill.covered]
        write_arrays(path, {str(i): values.numpy() for i, values in enumerate(tensors)})
    return fill


def _bare(splats: Splats) -> Splats:
    return replace(splats, extras={}, offset=NO_OFFSET)


def _copy(splats: Splats, steps: Sequence[Edit]) -> Splats:
    """A copy of the tensors that the steps will change."""
    names = ["opacities", *["means"] * any(step.action == "move" for step in steps)]
    names += ["quats", *["sh"] * (splats.sh_degree > 0)] * any(step.degrees for step in steps)
    return replace(splats, **{name: getattr(splats, name).clone() for name in names})


def _apply(step: Edit, splats: Splats, rows: Tensor) -> None:
    """Removes or moves these rows, in place."""
    if step.action == "remove":
        splats.opacities[rows] = 0
    elif not step.degrees:
        splats.means[rows] += torch.tensor(step.by)
    elif len(rows):
        matrix, pivot = torch.eye(4, dtype=torch.float64), torch.tensor(step.point)
        turn = Rotation.from_rotvec(math.radians(step.degrees) * np.array(splats.up))
        matrix[:3, :3], own = torch.from_numpy(turn.as_matrix()), _bare(splats).picked(rows)
        turned = transformed(replace(own, means=own.means - pivot), matrix, in_place=True)
        splats.means[rows], splats.quats[rows] = turned.means + pivot + torch.tensor(step.by), turned.quats
        if splats.sh_degree:
            splats.sh[rows] = turned.sh
