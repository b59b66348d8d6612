"""Gives each floor, wall and ceiling its Gaussians, from its plane and from the masks that lie in it."""

import numpy as np

from langsplat_st.things.looks import Looks
from langsplat_st.things.planes import Plane
from langsplat_st.things.sets import Sets

_PURE = 0.6  # a segment lies in a surface if this much of it does
_PLANE_VOTES = 3  # the weight of the plane itself, where that of a segment is its support


def confirmed(planes: list[Plane], segments: Sets, looks: Looks) -> list[Plane]:
    """The planes that are surfaces: by their place in the scene, or else by what their segments look like."""
    shared = segments.shared(Sets([plane.gaussians for plane in planes], segments.pixels)).toarray().T
    in_each = shared * (shared > _PURE * segments.sizes)
    return [
        p
        for p, own in zip(planes, in_each, strict=True)
        if p.is_sure or own @ looks.chance_of(p.name) > own.sum() / 2
    ]


def voted(planes: list[Plane], segments: Sets, support: np.ndarray) -> Sets:
    """The Gaussians of each surface. Segments vote for the one that they lie in, which settles corners and strays."""
    pixels, names = segments.pixels, np.array([plane.name for plane in planes])
    bands = Sets([plane.gaussians for plane in planes], pixels)
    shared = Sets(bands.rows, pixels / bands.members.sum(axis=0).clip(min=1)).shared(segments).toarray()
    is_voter = ((names[:, None] == names) @ shared > _PURE * segments.sizes) & (
        shared == shared.max(0, initial=0)
    )
    most, winners = np.zeros(len(pixels), np.float32), np.full(len(pixels), -1)
    for index, (plane, voters) in enumerate(zip(planes, is_voter, strict=True)):
        votes = support[voters] @ segments.members[np.flatnonzero(voters)]
        votes[plane.gaussians] += _PLANE_VOTES * plane.fits
        winners[votes > most], most = index, np.maximum(most, votes)
    return Sets([np.flatnonzero(winners == index) for index in range(len(planes))], pixels)
