"""Chooses SAM's prompt points: a coarse grid for large objects, then high-contrast blobs that have no mask yet.

A grid fine enough to hit every small object would spend most of its points on floors and walls.
"""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from langsplat_st.models.masks import as_sparse, boxes_of, without_islands

_SIGMAS = (2.0, 3.3, 5.3, 8.7)  # the Gaussian scales at which blobs are detected, in pixels of SAM's input
_LEAST_CONTRAST = 0.7  # a disc that differs from its surroundings by 1 in CIELAB has about 0.37
# A blob counts as segmented once it lies in a mask of at most this area, in units of sigma^2. A larger mask belongs to
# something that merely contains the blob.
_OWN_MASK_AREAS = 60
_UNCOVERED_BONUS = 2.0  # multiplies the priority of a blob that lies in no mask at all
_AGREED_IOU, _KNOWN_IOU = 0.5, 0.7
_OUTLINE_VOTES = 0.2  # low, because each mask tends to fade out far from its own point
_LEAST_WHOLE = 0.003  # of the picture's area
_PLAIN_DENSITY = 0.2  # of grid points on floors, walls and ceilings, against their density elsewhere
_MOST_DENSITY = 2  # of grid points elsewhere, against that of an even grid


def grid(count: int, height: int, width: int) -> Tensor:
    """About `count` evenly spaced points (x, y)."""
    spacing = (height * width / count) ** 0.5
    steps = [(max(1, round(side / spacing)), side) for side in (width, height)]
    return torch.cartesian_prod(*((torch.arange(n) + 0.5) * length / n - 0.5 for n, length in steps))


def grid_for_things(count: int, height: int, width: int, is_plain: Tensor) -> Tensor:
    """At most about `count` points, of which few lie where `is_plain` [h,w] says that a floor or a wall is seen."""
    share = float(is_plain.float().mean())
    dense = count * min(_MOST_DENSITY, 1 / (1 - share + _PLAIN_DENSITY * share))
    scale, points = torch.tensor(is_plain.shape[::-1]) / torch.tensor([width, height]), []
    for density, on_plain in ((1, False), (_PLAIN_DENSITY, True)):
        tried = grid(max(1, round(density * dense)), height, width)
        x, y = (tried * scale).long().T
        points.append(tried[is_plain[y, x] == on_plain])
    return torch.cat(points)


def agreed_boxes(doubtful: Tensor, known: Tensor, count: int) -> Tensor:
    """Up to `count` boxes [B,2,2] around things that `doubtful` masks [M,h,w] suggest, and no `known` one shows.

    From a single point, SAM often outlines a whole thing of many parts, such as a bicycle, but with little
    confidence and a ragged edge. Given that outline's box, it returns a clean mask.
    """
    flat = as_sparse(torch.cat([doubtful, known]))
    overlaps, areas = map(torch.from_numpy, ((flat[: len(doubtful)] @ flat.T).toarray(), flat.sum(axis=1)))
    iou = overlaps / (areas[: len(doubtful), None] + areas - overlaps).clamp(min=1)
    alike = iou[:, : len(doubtful)] > _AGREED_IOU
    waiting = (areas[: len(doubtful)] > _LEAST_WHOLE * flat.shape[1]) & (
        iou[:, len(doubtful) :] < _KNOWN_IOU
    ).all(1)
    outlines = [doubtful.new_zeros(0, *doubtful.shape[1:], device="cpu")]
    while len(outlines) <= count and waiting.any():
        voters = alike[((alike & waiting).sum(1) * waiting).argmax()] & waiting
        outline = doubtful[voters].float().mean(0).cpu() > _OUTLINE_VOTES
        outlines.append(without_islands(outline)[None])
        waiting &= ~voters
    return boxes_of(torch.cat(outlines)).view(-1, 2, 2).float()


class Spots:
    """Colour blobs, detected as local maxima of the determinant of the Hessian, which does not respond to edges."""

    def __init__(self, pixels: Tensor) -> None:
        """`pixels` is [H,W,3] in [0, 1], at the size that SAM sees."""
        lab = cv2.cvtColor(pixels.clamp(0, 1).contiguous().numpy(), cv2.COLOR_RGB2Lab)
        self._size = pixels.shape[:2]
        contrast = np.stack([_contrast(lab, sigma) for sigma in _SIGMAS])
        peaks = (contrast == ndimage.maximum_filter(contrast, (3, 7, 7))) & (contrast > _LEAST_CONTRAST)
        scale, y, x = np.nonzero(peaks)
        self._points = torch.from_numpy(np.stack([x, y], axis=1)).float()
        self._sigmas = torch.tensor(_SIGMAS)[scale]
        self._contrast = torch.from_numpy(contrast[peaks]).float()

    def take(self, count: int, masks: Tensor) -> Tensor:
        """Up to `count` blob centres (x, y) that have no mask of their own among `masks` [M,h,w].

        No blob is returned twice, even across calls.
        """
        stride = self._size[0] // masks.shape[1]
        x, y = (self._points / stride).long().T
        areas = torch.from_numpy(np.count_nonzero(masks.numpy(), axis=(1, 2)))[:, None] * float(stride**2)
        holding = torch.where(masks[:, y, x], areas, torch.inf)
        smallest = torch.cat([holding, torch.full((1, len(x)), torch.inf)]).amin(0)
        self._contrast[smallest <= _OWN_MASK_AREAS * self._sigmas**2] = 0
        # Larger spots come first at equal contrast, since they are likelier to be things than texture.
        priority = self._contrast * self._sigmas.sqrt() * torch.where(smallest.isinf(), _UNCOVERED_BONUS, 1.0)
        taken: list[int] = []
        while len(taken) < count and priority.any():
            taken.append(int(priority.argmax()))
            near = (self._points - self._points[taken[-1]]).norm(dim=1) <= 2 * self._sigmas.clamp(
                max=self._sigmas[taken[-1]]
            )
            priority[near] = self._contrast[near] = 0
        return self._points[taken]


def _contrast(lab: np.ndarray, sigma: float) -> np.ndarray:
    smooth = cv2.GaussianBlur(lab, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)

    def slope(values: np.ndarray, dx: int, dy: int) -> np.ndarray:
        return cv2.Sobel(values, -1, dx, dy, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)

    across, down = slope(smooth, 1, 0), slope(smooth, 0, 1)
    determinants = slope(across, 1, 0) * slope(down, 0, 1) - slope(down, 1, 0) ** 2
    return sigma**2 * np.sqrt(cv2.transform(determinants, np.ones((1, 3))).clip(min=0))
