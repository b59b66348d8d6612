"""LangSplat's masks. Each level goes through SAM's automatic generator, and then LangSplat's own filter."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torchvision.ops import nms

from langsplat_st.models.masks import LEVELS, Masks, boxes_of, stability_of
from langsplat_st.models.sam_image import SamImage

_BOX_IOU, _CROP_OVERLAP, _EDGE_PIXELS, _SMALLEST_REGION = 0.7, 512 / 1500, 20, 100
_LEAST_SCORE, _COPY_IOU, _INSIDE_SHARE, _CONTAINER_SHARE = 0.7, 0.8, 0.85, 0.5

Box = tuple[int, int, int, int]


def segment(
    encode: Callable[[Tensor], SamImage],
    pixels: Tensor,
    points: int,
    crop_layers: int,
    min_quality: float,
    min_stability: float,
    report: Callable[[float], None],
) -> Masks:
    """Segments a uint8 picture [H,W,3] as LangSplat does.

    Each mask has exactly one level. Masks are returned in painting order: where two masks of a level overlap, the later
    one takes the pixel.
    """
    height, width = pixels.shape[:2]
    crops = list(crop_boxes(width, height, crop_layers))
    steps = (torch.arange(max(1, round(points**0.5))) + 0.5) / max(1, round(points**0.5))
    found: list[list[tuple[Tensor, float, int]]] = [
        [] for _ in LEVELS
    ]  # mask, score and the area of its crop
    for c, (x0, y0, x1, y1) in enumerate(crops):
        image, parts = encode(pixels[y0:y1, x0:x1]), []
        grid = torch.cartesian_prod(steps * image.width, steps * image.height)
        rows = grid.split(len(steps))
        answers = ((i, found) for i, row in enumerate(rows) for found in image.answers(row, min_quality))
        for i, (logits, quality, slots) in answers:
            report((c + i / len(rows)) / len(crops))
            fine = _enlarged(logits, x1 - x0, y1 - y0)
            stability, boxes = stability_of(fine), boxes_of(fine > 0)
            good = (stability >= min_stability) & ~cut_by_crop(boxes, (x0, y0, x1, y1), width, height)
            parts.append([values[good] for values in (logits, quality, stability, boxes, slots)])
        logits, quality, stability, boxes, slots = (torch.cat(part) for part in zip(*parts, strict=True))
        for slot, level in enumerate(found):
            ids = (slots == slot).nonzero()[:, 0]
            for i in ids[nms(boxes[ids].float(), quality[ids], _BOX_IOU)].tolist():
                mask = pad(
                    _enlarged(logits[i, None], x1 - x0, y1 - y0)[0] > 0, (x0, width - x1, y0, height - y1)
                )
                level.append((mask.cpu(), float(quality[i] * stability[i]), (x1 - x0) * (y1 - y0)))

    kept = [_finished(level) if level else torch.zeros(0, height, width, dtype=torch.bool) for level in found]
    counts = torch.tensor([len(masks) for masks in kept])
    return Masks(torch.cat(kept), torch.eye(len(LEVELS), dtype=torch.bool).repeat_interleave(counts, dim=0))


def crop_boxes(width: int, height: int, layers: int) -> Iterator[Box]:
    """The whole picture, then 2x2 overlapping crops, then 4x4, and so on."""
    for layer in range(layers + 1):
        count = 2**layer
        overlap = int(_CROP_OVERLAP * min(width, height) * 2 / count)
        w, h = (-(-(overlap * (count - 1) + side) // count) for side in (width, height))
        for column, row in product(range(count), repeat=2):
            x, y = (w - overlap) * column, (h - overlap) * row
            yield x, y, min(x + w, width), min(y + h, height)


def cut_by_crop(boxes: Tensor, crop: Box, width: int, height: int) -> Tensor:
    """[M] bool: which boxes [M,4], in the crop's pixels, touch a crop edge that is not also a picture edge."""
    boxes = boxes + boxes.new_tensor(crop[:2] * 2)
    at_crop, at_picture = (
        (boxes - boxes.new_tensor(edges)).abs() <= _EDGE_PIXELS for edges in (crop, (0, 0, width, height))
    )
    return (at_crop & ~at_picture).any(1)


def cleaned(mask: Tensor) -> Tensor:
    """Fills small holes and drops small islands. If every island is small, the largest stays."""

    def pieces_of(region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, _ = ndimage.label(region, structure=np.ones((3, 3)))
        return labels, np.bincount(labels[region], minlength=1)

    holes, sizes = pieces_of(~mask.numpy())
    islands, sizes = pieces_of(sizes[holes] < _SMALLEST_REGION)  # label 0 is the mask, and has size 0
    return torch.from_numpy(sizes[islands] >= max(1, min(_SMALLEST_REGION, sizes.max())))


def survivors(masks: Tensor, scores: Tensor) -> Tensor:
    """[M] bool: the masks that pass LangSplat's filter.

    A mask is dropped if its score is low, if it nearly duplicates a better mask, or if it lies inside a much larger
    mask. Unlike greedy non-maximum suppression, a dropped mask can still suppress others.
    """
    flat = masks.flatten(1)
    overlaps = torch.stack([(flat[:, mask]).sum(1) for mask in flat]).double()
    areas = overlaps.diagonal()
    rank = scores.argsort(descending=True, stable=True).argsort()
    copy = (overlaps > _COPY_IOU * (areas[:, None] + areas - overlaps)) & (rank < rank[:, None])
    inside = (overlaps >= _INSIDE_SHARE * areas[:, None]) & (overlaps < _CONTAINER_SHARE * areas)
    return (scores > _LEAST_SCORE) & ~copy.any(1) & ~inside.any(1)


def _enlarged(logits: Tensor, width: int, height: int) -> Tensor:
    return interpolate(logits[:, None], (height, width), mode="bilinear")[:, 0]


def _finished(found: list[tuple[Tensor, float, int]]) -> Tensor:
    """Merges one level's masks from all crops by non-maximum suppression, then cleans and filters them."""
    masks = torch.stack([mask for mask, _, _ in found])
    scores, crop_areas = torch.tensor([rest for _, *rest in found]).T
    order = nms(boxes_of(masks).float(), 1 / crop_areas, _BOX_IOU)  # prefers masks from smaller crops
    masks, scores = masks[order], scores[order]
    clean = torch.stack([cleaned(mask) for mask in masks])
    order = nms(boxes_of(clean).float(), (clean == masks).flatten(1).all(1).float(), _BOX_IOU)
    return clean[order][survivors(clean[order], scores[order])]
