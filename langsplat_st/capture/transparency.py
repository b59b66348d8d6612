"""Decides what transparent pixels mean in a capture's photos.

In photos of a cut-out object they are empty space, which training must keep empty. In other photos they mask something
out, such as a tripod or a passer-by, and training must ignore them. No file says which is meant.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from langsplat_st.capture.photos import Photo

_VIEWS, _SIDE = 12, 192
_ENOUGH_POINTS = 30


def transparency_is_a_mask(photos: Sequence[Photo], read_points: Callable[[], tuple[Tensor, Tensor]]) -> bool:
    """A cut-out object is opaque in every photo, whereas a mask hides points that other photos show."""
    some = [
        replace(photo, alpha_is_mask=True, mask=None).load(_SIDE)
        for photo in photos[:: -(-len(photos) // _VIEWS)]
    ]
    views = [(camera, ~valid) for camera, _, valid in some if valid is not None]
    if not views:
        return False
    positions = read_points()[0]
    in_view, hidden = torch.zeros(2, len(positions))
    for camera, _, valid in some:
        places, inside = camera.locate(positions)
        in_view += inside
        if valid is not None:
            hidden += inside & ~valid[places[:, 1], places[:, 0]]
    shown = (in_view >= 2) & (hidden <= in_view / 2)  # the other points may belong to a removed background
    if shown.sum() < _ENOUGH_POINTS:
        # Without points, go by the pictures' borders, most of which are transparent around a cut-out.
        borders = [
            torch.cat([clear[0], clear[-1], clear[:, 0], clear[:, -1]]).float().mean() for _, clear in views
        ]
        return float(sum(borders)) / len(some) < 0.6
    transparent = sum(float(clear.float().mean()) for _, clear in views) / len(some)
    return float(hidden[shown].sum() / in_view[shown].sum()) > 0.25 * transparent
