"""Checks which Gaussians belong to a thing, by drawing it close up from several sides and segmenting each picture.

A build's masks come from wide views, often from one side only. So a thing may lack its back and its legs, and carry a
trail of the floor that lay behind it. From other sides, both mistakes are plain to see.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from langsplat_st.editing.close_ups import CloseUp, surroundings
from langsplat_st.geometry import Splats
from langsplat_st.models.segmenter import Segmenter
from langsplat_st.things.neighbours import Graph, stand_ins
from langsplat_st.things.thing import Thing
from langsplat_st.things.tree import SURFACE

_VIEWS = 7
_ROUNDS = 3
_LEAST_IOU = (
    0.35  # a mask that fits the other views' result worse than this shows something else, and has no vote
)
_LEAST_VIEWS = 3
_SEEN_PIXELS = 1.0
# The fractions of its pixels that are in the masks, for a Gaussian to be surely in the thing and surely not.
_INSIDE_VOTE, _OUTSIDE_VOTE = 0.55, 0.3
_HULL_VOTE = (
    0.75  # of the views that could see a member's centre, the fraction that must have it on their mask
)
_MOST_SPILL = 0.5  # of a Gaussian's pixels, when the thing is drawn alone, that may lie outside the masks


def second_look(thing: Thing, segmenter: Segmenter) -> Tensor:
    """The corrected ids of a thing's Gaussians. They stay as they are if too few sides show the thing clearly."""
    gaussians, tree = thing.gaussians, thing.things.tree
    rows, near, members, radius, views = surroundings(thing, _VIEWS)
    is_allowed = torch.ones_like(members)
    if tree and tree.kinds[tree.wholes[thing.id]] != SURFACE:  # the floor and the walls stay whole
        is_allowed = torch.from_numpy(tree.kinds[tree.wholes[tree.owners[rows]]] != SURFACE)
    encodings = [segmenter.encode(picture := view.picture(), len(picture)) for view in views]

    first = members
    for _ in range(_ROUNDS):
        shown = [view.showing(members) for view in views]
        masks = [
            segmenter.outline(encoding, rough[None], rough.shape, thorough=True)[0] if rough.any() else rough
            for encoding, rough in zip(encodings, shown, strict=True)
        ]
        fits = torch.tensor(
            [(a & b).sum() / (a | b).sum().clamp(min=1) for a, b in zip(masks, shown, strict=True)]
        )
        least = max(_LEAST_IOU, 0.7 * float(fits.median().nan_to_num()))
        trusted = [(view, mask) for view, mask, fit in zip(views, masks, fits, strict=True) if fit >= least]
        if len(trusted) < _LEAST_VIEWS:
            break
        voted = _voted(near, trusted, first, is_allowed, radius)
        if not voted.any():
            break
        members = voted
    return gaussians if members is first else rows[members]


def _voted(
    splats: Splats, views: Sequence[tuple[CloseUp, Tensor]], first: Tensor, is_allowed: Tensor, radius: float
) -> Tensor:
    """[N] bool: the Gaussians that the views' masks agree on. `first` [N] marks those that the thing had."""
    inside, visible, held, refused = torch.zeros(4, len(splats))
    allowed = []
    for view, mask in views:
        pixels = view.pixels_won(torch.ones_like(mask))
        weight = pixels.clamp(max=2 * _SEEN_PIXELS) / pixels.clamp(
            min=1e-6
        )  # so that no one view outvotes the rest
        inside, visible = inside + weight * view.pixels_won(mask), visible + weight * pixels
        allowed.append(max_pool2d(mask[None].float(), 5, 1, 2)[0] > 0)
        is_held, is_hidden = view.centres_in(allowed[-1]), view.hides_centres(0.05 * radius)
        held, refused = held + is_held, refused + (~is_held & ~is_hidden)
    in_hull = (held >= _HULL_VOTE * (held + refused)) & (held >= 2) & is_allowed
    is_seen = visible >= _SEEN_PIXELS
    surface = is_seen & in_hull & (inside > _INSIDE_VOTE * visible)
    if not surface.any():
        return surface
    rows = surface.nonzero()[:, 0].numpy()
    members = torch.zeros_like(surface)
    members[Graph(splats, rows).main_body(rows, visible.numpy())] = True

    # A Gaussian that no view sees, such as a sole, stays. Others that are undecided follow their neighbours.
    members |= first & in_hull & ~is_seen
    for undecided, donors in stand_ins(
        splats, (members | (is_seen & (inside < _OUTSIDE_VOTE * visible))).numpy()
    ):
        members[undecided] = members[donors] & in_hull[undecided]

    # A large, faint Gaussian may have its centre in the thing, and yet mostly depict what is around it.
    spills = [
        view.spill(members, mask, 0.05 * radius) for (view, _), mask in zip(views, allowed, strict=True)
    ]
    spilt, drawn = torch.stack(spills).sum(0)
    return members & (spilt <= _MOST_SPILL * drawn)
