"""The masks of one picture, and the filters that remove duplicates and specks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy import ndimage, sparse
from torch import Tensor

LEVELS = (1, 2, 3)  # subpart, part and whole: the three masks that SAM predicts for a point
_ISLAND_SHARE = 0.1  # a connected component under this fraction of the largest one's area is dropped


class Masks(NamedTuple):
    pixels: Tensor  # [M,H,W] bool; masks may overlap
    levels: Tensor  # [M,3] bool; a simple object is the same mask at several levels


def packed(masks: Masks) -> dict[str, np.ndarray]:
    """The masks as NumPy arrays with one bit per pixel, for storing or for sending between processes."""
    bits, width = np.packbits(masks.pixels.numpy(), axis=-1), np.array([masks.pixels.shape[2]])
    return {"pixels": bits, "levels": masks.levels.numpy(), "width": width}


def unpacked(arrays: Mapping[str, np.ndarray]) -> Masks:
    pixels = np.unpackbits(arrays["pixels"], axis=-1, count=int(arrays["width"][0])).view(bool)
    return Masks(torch.from_numpy(pixels), torch.from_numpy(arrays["levels"]))


def resized(masks: Tensor, shape: Sequence[int]) -> Tensor:
    """Masks [M,H,W], or logits, as masks of another height and width."""
    found = torch.zeros(len(masks), *shape, dtype=torch.bool)
    for mask, values in zip(found, masks.cpu(), strict=True):
        signed = values if values.is_floating_point() else values.float() - 0.5
        mask[:] = torch.from_numpy(cv2.resize(signed.numpy(), (shape[1], shape[0])) > 0)
    return found


def cleaned(logits: Tensor, shape: Sequence[int]) -> Tensor:
    """Logits [M,h,w] as masks of this height and width, without specks."""
    logits = logits.cpu().clone()
    for each in logits:
        each[(each > 0) & ~without_islands(each > 0)] *= -1
    return resized(logits, shape)


def as_sparse(masks: Tensor) -> sparse.csr_array:
    """Masks [M,H,W] as ones in a matrix [M,H*W]."""
    columns = [np.flatnonzero(mask).astype(np.int32) for mask in masks.cpu().numpy()]
    ends = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    places = np.concatenate([ends[:0], *columns])
    return sparse.csr_array(
        (np.ones(len(places), np.float32), places, ends), (len(masks), masks.shape[1:].numel())
    )


def ranked_answers(
    logits: Tensor, quality: Tensor, min_quality: float, by_area: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """From three masks for each prompt [B,3,h,w]: the logits, quality and slot of each whose quality is high enough."""
    good = quality > min_quality
    slots = torch.arange(good.shape[1], device=good.device).expand_as(good)
    if by_area:
        slots = (logits > 0).sum((2, 3)).argsort(stable=True).argsort()
    return logits[good], quality[good], slots[good]


def distinct(pixels: Tensor, levels: Tensor, quality: Tensor, duplicate_iou: float) -> tuple[Tensor, Tensor]:
    """Removes near-duplicate masks by greedy non-maximum suppression on mask IoU.

    Returns the indices [K] of the kept masks, and their levels [K,3]. A kept mask also takes the levels of the masks
    that it suppressed.
    """
    flat = as_sparse(pixels)
    overlaps = torch.from_numpy((flat @ flat.T).toarray())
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
    """Drops the small connected components of a mask [H,W]. Stray specks would enlarge its bounding box and crop."""
    pieces, _ = ndimage.label(mask.numpy(), structure=np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    return torch.from_numpy((sizes >= max(1, _ISLAND_SHARE * sizes.max()))[pieces])


def boxes_of(masks: Tensor) -> Tensor:
    """The bounding boxes [M,4] of masks [M,H,W], as inclusive pixel coordinates (x0, y0, x1, y1)."""
    sides = masks.view(torch.uint8).amax(1), masks.view(torch.uint8).amax(2)
    return torch.stack(
        [
            *(side.argmax(1) for side in sides),
            *(side.shape[1] - 1 - side.flip(1).argmax(1) for side in sides),
        ],
        1,
    )


def stability_of(logits: Tensor) -> Tensor:
    """SAM's stability score [M] of mask logits [M,h,w]: the area at logit > 1 divided by the area at logit > -1."""
    return (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
