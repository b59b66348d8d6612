"""The masks of one picture, and the rules that thin them out."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

LEVELS = (1, 2, 3)  # subpart, part and whole: SAM's three answers to a point
_ISLAND_SHARE = 0.1  # of a mask's largest piece


class Masks(NamedTuple):
    pixels: Tensor  # [M,H,W] bool; masks may overlap
    levels: Tensor  # [M,3] bool; a simple object is the same mask at several levels


def packed(masks: Masks) -> dict[str, np.ndarray]:
    """With a bit for each pixel, to be stored or sent."""
    return {"pixels": np.packbits(masks.pixels.numpy(), axis=-1), "levels": masks.levels.numpy()}


def unpacked(bits: np.ndarray, width: int) -> Tensor:
    return torch.from_numpy(np.unpackbits(bits, axis=-1, count=width).view(bool))


def distinct(pixels: Tensor, levels: Tensor, quality: Tensor, duplicate_iou: float) -> tuple[Tensor, Tensor]:
    """The best mask of each set of near copies, as indices [K], with all the levels [K,3] of its set."""
    flat = pixels.flatten(1).float()
    overlaps = (flat @ flat.T).cpu()
    areas = overlaps.diagonal()
    alike = overlaps > duplicate_iou * (areas[:, None] + areas - overlaps)
    unclaimed = areas > 0
    kept, merged = [], torch.zeros_like(levels)
    for index in quality.argsort(descending=True, stable=True).tolist():
        if unclaimed[index]:
            kept.append(index)
            merged[index] = levels[alike[index] & unclaimed].any(0) | levels[index]
            unclaimed &= ~alike[index]
    indices = torch.tensor(kept, dtype=torch.long)
    return indices, merged[indices]


def without_islands(mask: Tensor) -> Tensor:
    """Drops the specks of a mask [H,W], which would stretch its crop over the picture."""
    pieces, _ = ndimage.label(mask.numpy(), structure=np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    return torch.from_numpy((sizes >= max(1, _ISLAND_SHARE * sizes.max()))[pieces])


def boxes_of(masks: Tensor) -> Tensor:
    """[M,4] from [M,H,W]: the first and the last column and row, as (x0, y0, x1, y1)."""
    sides = masks.any(1).int(), masks.any(2).int()
    return torch.stack(
        [
            *(side.argmax(1) for side in sides),
            *(side.shape[1] - 1 - side.flip(1).argmax(1) for side in sides),
        ],
        1,
    )
