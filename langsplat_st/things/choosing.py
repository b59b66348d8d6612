"""Decides, once, which candidates are things, what they are called, and what rests on what."""

import numpy as np
import torch
from scipy.special import expit, softmax
from torch.nn.functional import normalize

from langsplat_st.fields import vocabulary
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.things.candidates import Candidates
from langsplat_st.things.looks import Looks
from langsplat_st.things.nesting import Nesting
from langsplat_st.things.resting import support_of
from langsplat_st.things.scorers import Weights, logits
from langsplat_st.things.sets import Sets, rows_of
from langsplat_st.things.tree import PART, SURFACE, THING, Tree, holding, leaves_of, wholes_of
from langsplat_st.things.wholes import wholes, with_storeys_joined

_POSSIBLE = 0.2  # one that is this likely keeps its Gaussians where it touches a surface
_LEAST_LEFT = 0.25  # of a surface. With less outside things, it was only the flat side of one.
# By how much a name must fit a neighbour better, when each is seen alone; and the logits that the name then loses.
_LEAD, _BORROWED = 1.5, 8


def chances_of(candidates: Candidates, weights: Weights) -> np.ndarray:
    """[C]: the probability that each candidate is a thing."""
    with_support = candidates.field.matches is not None
    scorer = weights["thing" if with_support else "thing, with no support"]
    if not len(candidates.sets):
        return np.zeros(0)
    chances = expit(logits(scorer, candidates.features(with_support)))
    return with_storeys_joined(candidates, chances)


def _nested(candidates: Candidates, chances: np.ndarray) -> tuple[Nesting, np.ndarray, dict[int, str]]:
    """Fits in the things, the possible ones, the surfaces, and then the rest. Also gives chances and names."""
    sets, order = candidates.sets, np.argsort(-chances, kind="stable")
    nesting = Nesting(sets.pixels, 2 * len(sets) + len(candidates.surfaces))
    node_chances, names = np.zeros(len(nesting.parents), np.float32), {}
    for index, rows in wholes(candidates, chances).items():
        node_chances[nesting.add(rows, THING)] = chances[index]
    is_early = (chances >= _POSSIBLE) & (candidates.in_surfaces < 0.5)
    for index in order[is_early[order]]:
        node_chances[nesting.add(sets.rows[index], PART)] = chances[index]
    for name, rows in zip(candidates.surface_names, candidates.surfaces.rows, strict=True):
        if sets.pixels[rows] @ (nesting.owners[rows] == 0) > _LEAST_LEFT * sets.pixels[rows].sum():
            names[nesting.add(rows, SURFACE)] = name
    for index in order[~is_early[order]]:
        node_chances[nesting.add(sets.rows[index], PART)] = chances[index]
    node_chances[0], names[0] = 0, ""
    return nesting, node_chances[: nesting.count], names


def choose_tree(candidates: Candidates, weights: Weights) -> Tree:
    (nesting, chances, known), splats = (
        _nested(candidates, chances_of(candidates, weights)),
        candidates.splats,
    )
    parents, kinds = nesting.parents[: nesting.count], nesting.kinds[: nesting.count]
    nodes = Sets(rows_of(holding(parents) @ leaves_of(nesting.owners, nesting.count)), candidates.sets.pixels)
    sources, shares = candidates.sources_of(nodes)
    looks, rows, pixels = Looks(candidates.field, sources, shares, candidates.words), nodes.rows, nodes.sizes
    boxes = [UprightBox(torch.zeros(3), torch.eye(3), torch.zeros(3))]
    boxes += [UprightBox.around(splats.means[np.sort(own)], torch.tensor(splats.up)) for own in rows[1:]]
    words, sureness = _names(looks, kinds, boxes, pixels, candidates.eyes[sources[:, 0]])
    names = np.array([known.get(node, word) for node, word in enumerate(vocabulary.WORDS[words])])
    scores = np.where(kinds == SURFACE, 1, chances * sureness**0.25).astype(np.float32)
    labels, rests_on = wholes_of(parents, kinds)[nesting.owners], np.zeros(len(parents), np.int32)
    for node in np.flatnonzero(kinds == THING).tolist():
        rests_on[node] = support_of(
            node, rows[node], boxes.__getitem__, splats.means, labels, kinds, nodes.pixels
        )

    # Ids go to the things first, from the surest down, then to the surfaces, and then to the parts.
    order = np.lexsort((-scores, kinds != THING, kinds == PART, np.arange(len(kinds)) > 0))
    ids = order.argsort().astype(np.int32)
    return Tree(
        owners=ids[nesting.owners],
        parents=ids[parents[order]],
        kinds=kinds[order].astype(np.uint8),
        names=names[order],
        chances=chances[order],
        scores=scores[order],
        rests_on=ids[rests_on[order]],
        boxes=torch.stack([torch.vstack(box) for box in boxes]).numpy()[order],
        pixels=pixels[order],
        sources=sources[order],
        weights=shares[order],
    )


def _names(
    looks: Looks, kinds: np.ndarray, boxes: list[UprightBox], pixels: np.ndarray, eyes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's word, and the probability of that.

    What stands around a thing colours its embedding. So it may not take the name of a larger neighbour, or of one on
    its line of sight from `eyes` [T,3], if that name fits the other far better when each is seen alone.
    """
    things, logits = (
        np.flatnonzero(kinds == THING),
        looks.naming(*vocabulary.THINGS, *vocabulary.SURFACES, "part"),
    )
    logits[things] = looks.naming(*vocabulary.THINGS)[things]
    words, centres = normalize(looks.words - looks.words.mean(0)), torch.stack([box.centre for box in boxes])
    best, rays = logits.argmax(1), normalize(centres - torch.from_numpy(eyes))
    for node in things[np.argsort(-pixels[things], kind="stable")]:
        is_near = ((centres - centres[node]).norm(dim=1) < boxes[node].diagonal).numpy()
        is_in_line = (
            torch.linalg.cross(centres - centres[node], rays).norm(dim=1) < boxes[node].diagonal / 2
        ).numpy()
        alone = looks.fit_alone(looks.words[best[node]])
        is_outdone = (pixels < pixels[node]) & (alone < alone[node] - _LEAD)
        dwarfed = np.flatnonzero((is_near | is_in_line) & is_outdone & (best == best[node]))
        logits[dwarfed] -= _BORROWED * (words @ words[best[node]]).clamp(min=0).numpy()
        best[dwarfed] = logits[dwarfed].argmax(1)
    return best, softmax(logits, axis=1).max(1)
