"""Adds a clicked piece to a thing, or takes one away."""

import torch
from torch import Tensor

from langsplat_st.fields import LanguageField
from langsplat_st.geometry import Splats
from langsplat_st.scene.components import piece_around

_MOST_REMOVED = 0.5  # of the thing: a larger piece is the thing itself
_MOST_ADDED = 1.5  # of the thing's diagonal: a longer piece is the floor or a wall
_BRUSH = 0.08  # the radius, in diagonals of the thing, of what a click takes where the field knows no piece


def clicked_piece(
    field: LanguageField, splats: Splats, members: Tensor, gaussian: int, adding: bool
) -> Tensor:
    """The ids that a click on a Gaussian adds to the thing that `members` [N] marks, or removes from it.

    That is the largest of the field's pieces there, of the three levels, that is of a plausible size.
    """
    if members[gaussian] == adding:
        return torch.zeros(0, dtype=torch.long)
    candidates, diagonal = members != adding, _diagonal(splats.means[members])
    pieces = []
    for heat in field.similarities(gaussian).cpu().T:
        if heat[gaussian] > 0:
            body = piece_around(splats, heat * candidates, 0.5, gaussian).gaussians
            low, high = splats.means[body].aminmax(dim=0)
            inside = ((splats.means >= low) & (splats.means <= high)).all(1)
            pieces.append((candidates & inside & (heat >= 0.5)).index_fill_(0, body, True).nonzero()[:, 0])
    if adding:
        pieces = [piece for piece in pieces if _diagonal(splats.means[piece]) <= _MOST_ADDED * diagonal]
    else:
        pieces = [piece for piece in pieces if len(piece) <= _MOST_REMOVED * members.sum()] or [
            piece for piece in pieces if len(piece) < 0.9 * members.sum()
        ]
    brush = candidates & ((splats.means - splats.means[gaussian]).norm(dim=1) <= _BRUSH * diagonal)
    return max(pieces, key=len, default=brush.nonzero()[:, 0])


def _diagonal(points: Tensor) -> float:
    low, high = points[:: len(points) // 5000 + 1].quantile(torch.tensor([0.01, 0.99]), dim=0)
    return float((high - low).norm())
