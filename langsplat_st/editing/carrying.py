"""What a removed or moved thing takes along: whatever would otherwise be left in the air."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from langsplat_st.geometry.boxes import rows_within
from langsplat_st.things.thing import Thing, Things
from langsplat_st.things.tree import SURFACE

_LEAST_FALL = 0.1  # of its height. A chair on a rug would fall less, so it stays when the rug goes.
_CELLS = 48  # along a thing's diagonal: Gaussians in neighbouring cells touch
_BESIDE, _ABOVE = 0.15, 0.5  # in diagonals: how far loose pieces are looked for
_LEGS = 0.7  # of its height: how far below its box a thing may have legs
_MOSTLY = 0.7


def resting_on(things: Things, chosen: Sequence[Thing]) -> list[Thing]:
    """The things that rest on the chosen ones, those that rest on them, and so on."""
    tree, found = things.tree, list(chosen)
    assert tree
    is_taken = np.zeros(len(tree), bool)
    is_taken[tree.holds[[thing.id for thing in chosen]].indices] = True
    for support in found:  # which grows
        for node in np.flatnonzero(np.isin(tree.rests_on, tree.holds[[support.id]].indices) & ~is_taken):
            fall = (box := tree.box(node)).bottom - support.upright.bottom
            if (
                not is_taken[node]
                and (abs(fall) if support.kind == "surface" else fall) > _LEAST_FALL * box.size[2]
            ):
                is_taken[tree.holds[[node]].indices] = True
                found.append(things[node])
    return found[len(chosen) :]


def loose_pieces(things: Things, taken: Sequence[Thing]) -> np.ndarray:
    """The Gaussians of no other thing that lie within or under these things, as legs do, or touch nothing else."""
    tree, splats = things.tree, things.splats
    assert tree
    is_taken, found = np.zeros(len(splats), bool), [np.zeros(0, int)]
    is_taken[torch.cat([thing.gaussians for thing in taken])] = True
    for thing in (thing for thing in taken if tree.kinds[tree.wholes[thing.id]] != SURFACE):
        box, width = thing.upright, float(splats.scales[thing.gaussians[::7]].amax(1).median())
        cell = max(box.diagonal / _CELLS, min(1.5 * width, 3 * box.diagonal / _CELLS), 1e-30)
        legs = _LEGS * box.size * torch.tensor([0, 0, 1])
        low = -box.size / 2 - legs - _BESIDE * box.diagonal
        high = box.size / 2 + box.diagonal * torch.tensor([_BESIDE, _BESIDE, _ABOVE])
        rows = rows_within(
            splats.means, box.centre + torch.maximum(-low, high).norm() * torch.tensor([[-1], [1]])
        )
        places = (splats.means[rows] - box.centre) @ box.axes.T
        is_near = ((places > low) & (places < high)).all(1) & (splats.opacities[rows] > 0)
        near, places = rows[is_near].numpy(), places[is_near]
        is_loose = np.isin(tree.wholes[tree.owners[near]], (0, tree.wholes[thing.id])) & ~is_taken[near]
        if not is_loose.any():
            continue
        cells, shape = ((places - low) / cell).long().numpy().T, ((high - low) / cell).long().numpy() + 1
        loose, own, others = np.zeros((3, *shape), bool)
        for grid, marks in ((loose, is_loose), (own, is_taken[near]), (others, ~is_loose & ~is_taken[near])):
            grid[tuple(cells[:, marks])] = True
        around = np.ones((3, 3, 3), bool)
        pieces, count = ndimage.label(loose, around)
        is_held = ndimage.binary_dilation(others & ~own, around, border_value=1)
        holds, touches = (
            np.bincount(pieces[grid], minlength=count + 1) > 0
            for grid in (is_held, ndimage.binary_dilation(own, around, 2))
        )
        members = pieces[tuple(cells[:, is_loose])]
        is_within = ((places[is_loose] + legs / 2).abs() < (box.size + legs) / 2 + 2 * cell).all(1).numpy()
        within = np.bincount(members, is_within, count + 1) > _MOSTLY * np.bincount(members, None, count + 1)
        found.append(near[is_loose][(within | (touches & ~holds))[members]])
    return np.unique(np.concatenate(found))
