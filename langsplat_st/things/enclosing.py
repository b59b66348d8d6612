"""Gives each standing thing what lies within its own hull: its back, its base, its inside, and the cushions on it.

A view from behind shares no Gaussians with one from the front, so masks alone leave a sofa's back as a separate piece.
"""

from typing import NamedTuple

import numpy as np
import torch

from langsplat_st.geometry.boxes import rows_within
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.things.candidates import Candidates
from langsplat_st.things.neighbours import colors_of

_DIRECTIONS = spread_over_sphere(96).numpy()  # a hull has a face towards each
_OUTLIERS, _SAMPLES = 0.003, 2000
_MARGIN, _REACH = (
    0.1,
    0.3,
)  # in a thing's radii: around its hull, and how far beyond that a piece of it may reach
_HELD, _THING_HELD = (
    0.5,
    0.25,
)  # how much of a piece must lie in the hull; and of another thing, to join or lie on it
_LIKELY = 0.4  # the chance from which a candidate that lies mostly outside keeps its Gaussians
# In a thing's heights above the floor: where it may start and still have legs, and from where it lies on another.
_LONGEST_LEGS, _ALOFT = 1.0, 0.4
_LEAST_HEIGHT = 0.3  # in radii. A flatter thing, such as a rug or a plate, encloses nothing.
_SAME_COLOR = 0.1
_CLEAR = 0.2  # of its height
_STRAY = 0.8  # in radii of its main piece: what a thing has farther from that is a stray
_ROUNDS = 3


class _Hull(NamedTuple):
    near: np.ndarray  # the Gaussians within reach
    gaps: np.ndarray  # how far outside each of those is, in radii
    floor: float  # the height of the floor's top
    clear: float  # the height from which a Gaussian is clear of it


def with_enclosed(
    candidates: Candidates, chances: np.ndarray, found: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    """Completes the things `found`, by their candidates. One that is a piece of another is removed."""
    sets, names, found = candidates.sets, candidates.looks.names, dict(found)
    heights = (candidates.splats.means @ torch.tensor(candidates.splats.up)).numpy()
    floors = candidates.surfaces.picked(
        [i for i, name in enumerate(candidates.surface_names) if name == "floor"]
    )
    is_floor, by_gaussian = floors.members.sum(axis=0) > 0, sets.members.T.tocsr()

    colors = colors_of(candidates.splats)

    def share(rows: np.ndarray) -> np.ndarray:
        """[C]: how much of each candidate is among these Gaussians."""
        return sets.pixels[rows] @ by_gaussian[rows] / sets.sizes

    for index in sorted(found, key=lambda index: -sets.sizes[index]):
        if index not in found:
            continue
        carried = dict[int, np.ndarray]()
        for _ in range(_ROUNDS):
            if not (hull := _hull(candidates, own := found[index], heights, is_floor)):
                break
            near, held = hull.near, share(hull.near[hull.gaps <= _MARGIN])
            # A cushion sinks into a sofa's hull, where a vase only stands on top of a table's.
            sunk = share(near[hull.gaps <= 0])
            is_piece = (held > _HELD) & (share(near) > 0.9) & (candidates.in_surfaces < 0.5)
            is_rival = (chances > _LIKELY) & ~is_piece & (share(own) < _THING_HELD)
            # A broad seat may have been taken for a floor. And no wall runs through the middle of a thing.
            is_free = (is_floor[near] | (hull.gaps < -_MARGIN)) & (heights[near] > hull.clear)
            is_free |= ~candidates.is_surface[near]
            is_free &= heights[near] > hull.floor  # the floor that it hides stays
            is_added = (hull.gaps <= _MARGIN) | (by_gaussian[near] @ is_piece > 0)
            is_added &= is_free & (by_gaussian[near] @ is_rival == 0)
            for other in [other for other in found if other != index and held[other] > 0]:
                is_small = 3 * sets.sizes[other] < sets.pixels[own].sum()
                is_theirs, (bottom, top) = np.isin(near, found[other]), _ends(heights[sets.rows[other]])
                is_named = held[other] > _THING_HELD and names[other] == names[index]
                if is_named and _are_joined(candidates, found[other], own):
                    is_added |= is_theirs
                    del found[other]
                    continue
                is_added, is_free = is_added & ~is_theirs, is_free & ~is_theirs
                is_aloft = bottom - hull.floor > _ALOFT * (top - bottom)
                if sunk[other] > _THING_HELD and is_aloft and is_small:
                    carried[other] = found[other]
            is_added |= np.isin(near, own)
            found[index] = near[
                is_added | _would_float(candidates, hull, is_added, is_free & ~is_added, heights)
            ]
        if hull:
            found[index] = _without_floor(found[index], hull, is_floor, heights, colors)
        found[index] = np.unique(np.concatenate([found[index], *carried.values()]))
    return found


def _without_floor(
    own: np.ndarray, hull: _Hull, is_floor: np.ndarray, heights: np.ndarray, colors: np.ndarray
) -> np.ndarray:
    """Masks spill onto the floor around a thing's foot. Unlike a sole, that has the colour of the floor beyond."""
    if not len(beyond := hull.near[is_floor[hull.near] & (hull.gaps > _MARGIN)]):
        return own
    is_alike = np.linalg.norm(colors[own] - np.median(colors[beyond], axis=0), axis=1) < _SAME_COLOR
    is_spill = is_floor[own] & (heights[own] <= hull.floor) & is_alike
    return own if is_spill.all() else own[~is_spill]


def _are_joined(candidates: Candidates, piece: np.ndarray, whole: np.ndarray) -> bool:
    """Whether a piece has a long border with the rest of a whole, as in a sofa, but not in a row of chairs."""
    rest = np.setdiff1d(whole[~candidates.is_surface[whole]], piece)
    return bool(np.isin(piece, candidates.graph.around(rest)).sum() > np.sqrt(len(piece)))


def _would_float(
    candidates: Candidates, hull: _Hull, is_own: np.ndarray, is_left: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """Of the Gaussians near a hull: those that touch the thing, and reach neither the floor nor anything farther."""
    left, would_float = hull.near[is_left], np.zeros(len(is_left), bool)
    if len(left):
        pieces = candidates.graph.components(left)
        is_held = (hull.gaps[is_left] > 0.9 * _REACH) | (heights[left] < hull.clear)
        touching = pieces[np.isin(left, candidates.graph.around(hull.near[is_own]))]
        would_float[is_left] = np.isin(pieces, touching) & ~np.isin(pieces, pieces[is_held])
    return would_float


def _hull(candidates: Candidates, own: np.ndarray, heights: np.ndarray, is_floor: np.ndarray) -> _Hull | None:
    """The hull of a thing, if it stands on a floor. It goes down to that, as masks most often miss legs and bases."""
    means, up = candidates.splats.means.numpy(), np.array(candidates.splats.up, np.float32)
    main = candidates.graph.main_body(own[~candidates.is_surface[own]], candidates.sets.pixels)
    if not len(main):
        return None
    some, main = (rows[:: len(rows) // _SAMPLES + 1] for rows in (own, main))
    some = np.union1d(main, some[_gaps(means[some], means[main]) <= _STRAY])
    points, (bottom, top) = means[some], _ends(heights[some])
    (low, high), legs = _ends(points), _LONGEST_LEGS * (top - bottom)
    if top - bottom < _LEAST_HEIGHT * (radius := np.linalg.norm(high - low) / 2):
        return None
    padding = _REACH * radius + legs * np.abs(up)
    corners = torch.from_numpy(np.stack([low - padding, high + padding])).float()
    near = rows_within(candidates.splats.means, corners).numpy()
    near = near[candidates.sets.pixels[near] > 0]
    if not len(levels := heights[near[is_floor[near]]]) or bottom - np.median(levels) > legs:
        return None
    floor = float(np.median(levels) + 3 * np.median(np.abs(levels - np.median(levels))))
    gaps = _gaps(means[near], np.concatenate([points, points - (heights[some, None] - floor) * up]))
    return _Hull(near[gaps <= _REACH], gaps[gaps <= _REACH], floor, floor + _CLEAR * (top - floor))


def _gaps(points: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """How far each of the points [P,3] is outside the hull of others [H,3], in its radii."""
    radius = max(np.linalg.norm(np.subtract(*_ends(hull))) / 2, 1e-30)
    return (points @ _DIRECTIONS.T - _ends(hull @ _DIRECTIONS.T)[1]).max(1) / radius


def _ends(values: np.ndarray) -> np.ndarray:
    return np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
