"""Adds a clicked piece to a thing, or takes one away."""

from collections.abc import Iterable

from torch import Tensor

from langsplat_st.things.thing import Thing

_MOST_REMOVED = 0.9  # of the thing's Gaussians: a larger piece is the thing itself
_MOST_ADDED = 1.5  # of the thing's diagonal: a longer piece is the floor or a wall
_BRUSH = 0.08  # the radius, in diagonals of the thing, of what a click takes where the scene knows no piece


def clicked_piece(
    thing: Thing, members: Tensor, gaussian: int, around: Iterable[Thing], adding: bool
) -> Tensor:
    """The ids that a click on a Gaussian adds to the Gaussians `members` [N] bool of a thing, or removes from them.

    That is the largest of the pieces `around` the Gaussian that is of a plausible size.
    """
    others, means, diagonal = members != adding, thing.things.splats.means, thing.upright.diagonal
    pieces = [piece.gaussians[others[piece.gaussians]] for piece in around if others[gaussian]]
    if adding:
        pieces = [rows for rows in pieces if thing.things.box_around(rows).diagonal <= _MOST_ADDED * diagonal]
    else:
        pieces = [rows for rows in pieces if len(rows) < _MOST_REMOVED * members.sum()]
    brush = others & others[gaussian] & ((means - means[gaussian]).norm(dim=1) <= _BRUSH * diagonal)
    return max((rows for rows in pieces if len(rows) > 1), key=len, default=brush.nonzero()[:, 0])
