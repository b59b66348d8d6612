"""Turns rough masks of things into their true outlines, by prompting SAM with a box and points for each."""

from collections import defaultdict

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

from langsplat_st.models.masks import stability_of
from langsplat_st.models.sam_image import BOTTOM_RIGHT, CELL, INSIDE, TOP_LEFT, SamImage

_POINTS = 2
# A box is tried as drawn. A thorough look also tries it larger, in case the rough mask lacks a part, and smaller, in
# case it has a trail. These are the fractions of its pixels that are left outside at each side, and of the box's size
# that is added there.
_BOXES = ((0.005, 0.02), (0.002, 0.1), (0.04, 0.0))
_WINDOWS = (8, 12, 18, 26)  # in cells. A prompt sees the smallest that has room around its box.
_ROOM = 1.4


def outlined(image: SamImage, roughs: Tensor, thorough: bool) -> Tensor:
    """The logits [B,height/4,width/4] of SAM's best mask for each rough mask [B,h,w], of which none may be empty."""
    roughs = adaptive_max_pool2d(roughs.float(), (image.height // 4, image.width // 4)) > 0
    prompts = defaultdict[int | None, list[tuple[int, np.ndarray]]](list)
    for index, rough in enumerate(roughs.numpy()):
        places = np.argwhere(rough)[:, ::-1]
        points = _deep_inside(rough, places)
        for left_out, added in _BOXES if thorough else _BOXES[:1]:
            box = np.quantile(places, [left_out, 1 - left_out], axis=0) + np.array([[-0.5], [0.5]])
            box += added * (box - box[::-1])
            cells = _ROOM * 4 * np.ptp(box, axis=0).max() / CELL + 2
            window = next((side for side in _WINDOWS if side >= cells), None)
            prompts[window].append((index, 4 * np.concatenate([box, points]) + 1.5))

    roughs = roughs.to(image.device)
    best, merits = roughs.new_zeros(roughs.shape, dtype=torch.float32), [-np.inf] * len(roughs)
    for window, own in prompts.items():
        corners = torch.from_numpy(np.stack([prompt for _, prompt in own])).float()
        kinds = torch.tensor([TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * _POINTS).expand(len(own), -1)
        answers = (
            each for batch in image.decoded(corners, kinds, window) for each in zip(*batch, strict=True)
        )
        for (index, _), (logits, quality) in zip(own, answers, strict=True):
            fits = ((logits > 0) & roughs[index]).sum((1, 2)) / ((logits > 0) | roughs[index]).sum((1, 2))
            merit, choice = (quality * stability_of(logits) ** 0.25 * fits).max(0)
            if merit > merits[index]:
                best[index], merits[index] = logits[choice], float(merit)
    return best


def _deep_inside(mask: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Of a mask's `places` (x, y), some that are each far from its edge and from the ones before."""
    depths = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1][mask]
    points, nearest, merits = [], np.full(len(places), np.inf), depths
    for _ in range(_POINTS):
        points.append(places[merits.argmax()])
        nearest = np.minimum(nearest, np.linalg.norm(places - points[-1], axis=1))
        merits = depths * np.sqrt(nearest)
    return np.stack(points)
