"""What a thing stands or hangs on."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry.boxes import UprightBox, rows_within
from langsplat_st.things.tree import SURFACE

_CONTACT = 0.12  # of a thing's diagonal: the gap within which it touches another


def support_of(
    node: int,
    own: np.ndarray,
    box_of: Callable[[int], UprightBox],
    means: Tensor,
    labels: np.ndarray,
    kinds: np.ndarray,
    pixels: np.ndarray,
) -> int:
    """The thing or surface that shows most around a thing's foot, or else the surface that shows most around it.

    `own` are the thing's Gaussians. `labels` [N] give each Gaussian's thing or surface, and `pixels` [N] its weight.
    """
    box = box_of(node)
    diagonal = box.diagonal
    near = rows_within(means, box.centre + diagonal * torch.tensor([[-0.7], [0.7]])).numpy()
    near = near[
        box.holds(means[near], _CONTACT * diagonal).numpy() & (labels[near] > 0) & ~np.isin(near, own)
    ]
    others = np.unique(labels[near])
    is_lower = np.isin(labels[near], [other for other in others if box_of(other).bottom < box.bottom])
    is_surface = kinds[labels[near]] == SURFACE
    is_under = (means[near] @ box.axes[2]).numpy() < box.bottom + 0.2 * float(box.size[2])
    for touching in (near[is_under & (is_lower | is_surface)], near[is_surface]):
        if len(touching):
            return int(np.bincount(labels[touching], pixels[touching]).argmax())
    return 0
