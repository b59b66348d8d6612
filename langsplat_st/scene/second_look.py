"""Checks which Gaussians belong to a thing, by drawing it close up from several sides and segmenting each picture.

A build's masks come from wide views, often from one side only. So a thing may lack its back and its legs, and carry a
trail of the floor that lay behind it. From other sides, both mistakes are plain to see.
"""

from collections.abc import Callable, Sequence

import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import max_pool2d

from langsplat_st.geometry import Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene.close_ups import CloseUp, surroundings
from langsplat_st.scene.components import main_body
from langsplat_st.scene.supports import in_supports

# Takes a uint8 picture [H,W,3]. Returns a function from a rough mask [h,w] to the true outline of that thing.
Outliner = Callable[[Tensor], Callable[[Tensor], Tensor]]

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
_NEIGHBOURS = 6


def second_look(renderer: Renderer, gaussians: Tensor, eye: Tensor, up: Tensor, outliner: Outliner) -> Tensor:
    """The ids of a thing's Gaussians, from a first estimate of them that was seen from `eye`.

    The estimate is returned as it is if too few sides show the thing clearly.
    """
    rows, near, members, radius, views = surroundings(renderer, gaussians, eye, up, _VIEWS)
    outlines = [outliner(view.picture()) for view in views]

    first = members
    for _ in range(_ROUNDS):
        shown = [view.showing(members) for view in views]
        masks = [
            outline(rough) if rough.any() else rough for outline, rough in zip(outlines, shown, strict=True)
        ]
        fits = torch.tensor(
            [(a & b).sum() / (a | b).sum().clamp(min=1) for a, b in zip(masks, shown, strict=True)]
        )
        least = max(_LEAST_IOU, 0.7 * float(fits.median().nan_to_num()))
        trusted = [(view, mask) for view, mask, fit in zip(views, masks, fits, strict=True) if fit >= least]
        if len(trusted) < _LEAST_VIEWS:
            break
        voted = _voted(near, trusted, up, radius)
        if not voted.any():
            break
        members = voted
    return gaussians if members is first else rows[members]


def _voted(splats: Splats, views: Sequence[tuple[CloseUp, Tensor]], up: Tensor, radius: float) -> Tensor:
    """[N] bool: the Gaussians that the views' masks agree on."""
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
    in_hull = (held >= _HULL_VOTE * (held + refused)) & (held >= 2)
    is_seen = visible >= _SEEN_PIXELS
    surface = is_seen & in_hull & (inside > _INSIDE_VOTE * visible)
    if not surface.any():
        return surface
    in_hull &= ~in_supports(splats.means, surface, is_seen & (inside < _OUTSIDE_VOTE * visible), up, radius)
    surface = torch.zeros_like(surface).index_fill_(
        0, main_body(splats, (surface & in_hull).nonzero()[:, 0]), True
    )

    # A Gaussian on an edge, or one that no view sees, such as the stuffing of a cushion, follows its neighbours.
    is_decided = surface | (is_seen & (inside < _OUTSIDE_VOTE * visible))
    voters, undecided = is_decided.nonzero()[:, 0], (in_hull & ~is_decided).nonzero()[:, 0]
    members = surface.clone()
    if len(undecided) and len(voters):
        ranks = range(1, 1 + min(_NEIGHBOURS, len(voters)))
        nearest = KDTree(splats.means[voters].numpy()).query(splats.means[undecided].numpy(), ranks, eps=0.5)[
            1
        ]
        members[undecided] = surface[voters][nearest].float().mean(1) >= 0.5

    # A large, faint Gaussian may have its centre in the thing, and yet mostly depict what is around it.
    spills = [
        view.spill(members, mask, 0.05 * radius) for (view, _), mask in zip(views, allowed, strict=True)
    ]
    spilt, drawn = torch.stack(spills).sum(0)
    return members & (spilt <= _MOST_SPILL * drawn)
