"""Decides which candidates are listed, and completes each with the pieces of it that no mask joined to it."""

import numpy as np
import torch

from langsplat_st.fields import vocabulary
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.directions import level_frame
from langsplat_st.things.candidates import Candidates
from langsplat_st.things.enclosing import with_enclosed
from langsplat_st.things.tree import leaves_of

_LISTED, _MAYBE, _SURE = 0.5, 0.3, 0.8  # chances of being a thing
_MOST_INNER, _MOST_ALIKE = 0.35, 0.9  # for a thing inside another: its share of that, and `Looks.alike`
_MOST_SCRAP, _MOST_STACKED, _MOST_REACH = 0.6, 2.5, 5  # a piece's radius, over the thing's
_BORROWED = 0.5  # of fit
_SHARED_NAME = 1.0  # two pieces share a name if one word fits each within this of its own best
_LEAST_TALL = 0.2  # of its radius. A flatter thing, such as a rug, is only stood on.
_SAME_SPOT = 0.75  # a storey has more than this of its whole's footprint, and less than this of its height
_AS_REAL, _AS_LIKELY = 0.8, 0.15  # the whole needs this much of the storey's support, and of its chance
_SAME_NAME = 0.6  # and this much `Looks.alike`
_STOREY = 0.3  # of its own chance, that a storey keeps
_HIDDEN_MARGIN = 0.15  # of a thing's diagonal
_HANGS = 0.8  # of a loose piece's links to anything else, that must go to one thing


def with_storeys_joined(candidates: Candidates, chances: np.ndarray) -> np.ndarray:
    """Passes the chance of a chair's back, and that of its seat, on to the chair.

    Those are rival answers to one question, so each alone may be doubtful. They go by the whole's name, and cover the
    same spot of floor as it does. The chairs in a row do not, so a group gains nothing.
    """
    (inner, outer), support = candidates.nested, candidates.evidence["support"]
    places = (candidates.splats.means @ level_frame(torch.tensor(candidates.splats.up)).T).numpy()
    footprints, heights = (candidates.sets.spread(axes)[1] for axes in (places[:, :2], places[:, 2:]))
    is_storey = (footprints[inner] > _SAME_SPOT * footprints[outer]) & (
        heights[inner] < _SAME_SPOT * heights[outer]
    )
    is_storey &= support[outer] > _AS_REAL * support[inner]
    is_storey &= (candidates.looks.alike(inner, outer) > _SAME_NAME) & (
        chances[outer] > _AS_LIKELY * chances[inner]
    )
    inner, outer, doubts = inner[is_storey], outer[is_storey], 1 - chances
    np.multiply.at(doubts, outer, 1 - chances[inner])
    return np.where(np.isin(np.arange(len(chances)), inner), _STOREY * chances, 1 - doubts)


def wholes(candidates: Candidates, chances: np.ndarray) -> dict[int, np.ndarray]:
    """The Gaussians of each listed thing, by its candidate, from the likeliest down."""
    if not (listed := _listed(candidates, chances)):
        return {}
    found = _with_loose_pieces(
        candidates, chances, with_enclosed(candidates, chances, _with_own_pieces(candidates, chances, listed))
    )
    return _with_hidden_sides(candidates, found)


def _with_hidden_sides(candidates: Candidates, found: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """An unseen Gaussian near a thing's box joins it if its donor is in it, and leaves if that is in a surface."""
    means, donors, up = candidates.splats.means, candidates.donors, torch.tensor(candidates.splats.up)
    followers, in_surface = leaves_of(donors, len(donors)), candidates.is_surface
    for index, rows in found.items():
        # A mask spills onto the floor around a thing. That rim must not bring in the hidden floor under it.
        rim = rows[in_surface[rows]]
        own = followers[np.setdiff1d(rows, rim[~candidates.graph.mostly_linked(rim, rows)])].indices
        box = UprightBox.around(means[rows], up)
        added = own[box.holds(means[own], _HIDDEN_MARGIN * box.diagonal).numpy()]
        found[index] = np.union1d(rows[(donors[rows] == rows) | ~in_surface[donors[rows]]], added)
        found[index] = found[index] if len(found[index]) else rows
    return found


def _listed(candidates: Candidates, chances: np.ndarray) -> list[int]:
    """The likely things. Of two that overlap, both are listed only if the smaller is clearly another thing."""
    likely = np.argsort(-chances, kind="stable")[: (chances >= _LISTED).sum()]
    sets, is_listed = candidates.sets.picked(likely), np.zeros(len(likely), bool)
    sizes, rivals = sets.sizes, np.zeros((len(sets), len(sets)), bool)
    inner, outer = np.nonzero(
        (sets.shared(sets).toarray() > 0.4 * sizes[:, None]) & (sizes[:, None] <= sizes)
    )
    is_alike = candidates.looks.alike(likely[inner], likely[outer]) > _MOST_ALIKE
    rivals[inner, outer] = rivals[outer, inner] = is_alike | (sizes[inner] > _MOST_INNER * sizes[outer])
    # A small piece that has the name only from its surroundings gives way to the whole, however likely it is.
    name = candidates.looks.words[candidates.looks.names[likely[outer]]]
    lead = candidates.looks.fit_alone(name, likely[outer]) - candidates.looks.fit_alone(name, likely[inner])
    borrowers = inner[is_alike & (lead > _BORROWED) & (sizes[inner] < _MOST_INNER * sizes[outer])]
    for index in np.argsort(np.isin(np.arange(len(likely)), borrowers), kind="stable"):
        is_listed[index] = not is_listed[rivals[index]].any()
    return likely[is_listed].tolist()


def _with_own_pieces(candidates: Candidates, chances: np.ndarray, listed: list[int]) -> dict[int, np.ndarray]:
    """Gives each thing the scraps in its box that touch it and go by its name, such as a motorcycle's mirror.

    It also takes what stands squarely on it or under it, if one name fits both. So a plant gets its pot.
    """
    sets, looks, means, up = (
        candidates.sets,
        candidates.looks,
        candidates.splats.means,
        torch.tensor(candidates.splats.up),
    )
    (centres, radii), everything = sets.spread(means.numpy()), np.arange(len(sets))
    may_stack = (sets.spread((means @ up).numpy()[:, None])[1] > _LEAST_TALL * radii) & (
        chances > _LISTED / 2
    )
    fits = looks.fits[:, vocabulary.have_role(*vocabulary.THINGS)]
    is_name = fits > fits.max(1, keepdims=True) - _SHARED_NAME
    found, held = (
        {index: sets.rows[index] for index in listed},
        sets.shared(sets.picked(listed)).toarray().T / sets.sizes,
    )
    is_loose = (held.sum(0) < 0.3) & (candidates.in_surfaces < 0.5)
    for index, inside in sorted(zip(listed, held, strict=True), key=lambda pair: -radii[pair[0]]):
        if index not in found:
            continue
        box, ratios = UprightBox.around(means[found[index]], up), radii / radii[index]
        places, reach = np.abs((centres - box.centre.numpy()) @ box.axes.numpy().T), box.size.numpy() / 2
        is_other = np.isin(everything, list(found)) & (inside < 0.5)
        alike = looks.alike(everything, np.full(len(sets), index))
        is_scrap = (is_loose & (alike > 0.8)) | (is_other & (alike == 1) & (chances < _SURE))
        is_scrap &= (places < reach + 0.05 * box.diagonal).all(1) & (ratios < _MOST_SCRAP)
        touched = candidates.graph.around(found[index]) if is_scrap.any() else found[index][:0]
        scraps = [
            piece for piece in np.flatnonzero(is_scrap).tolist() if np.isin(sets.rows[piece], touched).any()
        ]

        is_stacked = (is_loose | is_other) & may_stack & may_stack[index] & is_name[:, is_name[index]].any(1)
        is_stacked &= (ratios < _MOST_STACKED) & (ratios > 1 / _MOST_STACKED)
        is_stacked &= np.hypot(*places.T[:2]) < 0.55 * np.maximum(radii, radii[index])
        is_stacked &= (places[:, 2] > 0.8 * reach[2]) & (places[:, 2] < reach[2] + 1.6 * radii)
        pieces = [*scraps, *np.flatnonzero(is_stacked).tolist()]
        is_loose[pieces] = False
        found[index] = np.unique(
            np.concatenate([found[index], *(found.pop(piece, sets.rows[piece]) for piece in pieces)])
        )
    return found


def _with_loose_pieces(
    candidates: Candidates, chances: np.ndarray, found: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    """Gives each thing whatever hangs on it alone and is nothing else, such as leaves that no mask outlined."""
    means = candidates.splats.means.numpy()
    labels = np.zeros(len(means), np.int32)
    for rows in [
        *candidates.surfaces.rows,
        *(candidates.sets.rows[i] for i in np.flatnonzero(chances > _MAYBE).tolist()),
    ]:
        labels[rows] = len(found) + 1
    for label, rows in reversed(list(enumerate(found.values(), 1))):
        labels[rows] = label
    pieces, contacts = candidates.graph.loose_pieces(labels)
    if not contacts.nnz:
        return found
    is_hanging = contacts.max(axis=1).toarray().ravel() > _HANGS * contacts.sum(axis=1)
    loose = np.flatnonzero(np.append(is_hanging, False)[pieces])
    gained = contacts.argmax(axis=1)[pieces[loose]]
    for label, (index, rows) in enumerate(found.items(), 1):
        added, centre = loose[gained == label], np.median(means[rows], axis=0)
        reach = _MOST_REACH * np.quantile(np.linalg.norm(means[rows] - centre, axis=1), 0.95)
        too_far = pieces[added[np.linalg.norm(means[added] - centre, axis=1) > reach]]
        found[index] = np.union1d(rows, added[~np.isin(pieces[added], too_far)])
    return found
