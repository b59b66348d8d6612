"""Turns a rough mask of a thing into its true outline, by prompting SAM 2."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from langsplat_st.models.masks import stability_of
from langsplat_st.models.model_files import locate
from langsplat_st.models.sam2 import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Sam2Image, is_sam2, load_sam2

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
_POINTS = 3
# Boxes are tried as drawn, larger in case the rough mask lacks a part, and smaller in case it has a trail. These are
# the fractions of its pixels that are left outside at each side, and of the box's size that is added there.
_BOXES = ((0.002, 0.0), (0.002, 0.1), (0.04, 0.0))


class Sam2Outliner:
    def __init__(self, preferred: str | None, device: torch.device) -> None:
        """Uses the `preferred` model if it is a SAM 2 that is still there, and otherwise the default one."""
        has_moved = preferred and Path(preferred).is_absolute() and not Path(preferred).exists()
        name = preferred if preferred and "sam2" in preferred.lower() and not has_moved else DEFAULT_MODEL
        weights = locate(name, ("model.safetensors",))[0]
        self._model = load_sam2(
            weights if is_sam2(weights) else locate(DEFAULT_MODEL, ("model.safetensors",))[0], device
        )

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Callable[[Tensor], Tensor]:
        """Encodes a uint8 picture [H,W,3]. The result takes and returns masks [h,w] of any size."""
        return partial(_outline, Sam2Image(self._model, pixels, max(pixels.shape[:2])))


@torch.no_grad()
def _outline(image: Sam2Image, rough: Tensor) -> Tensor:
    scale, places = image.width / rough.shape[1], rough.nonzero().flip(1).float()
    boxes = torch.stack([places.quantile(torch.tensor([out, 1 - out]), dim=0) for out, _ in _BOXES])
    boxes += torch.tensor([added for _, added in _BOXES]).view(-1, 1, 1) * (boxes - boxes.flip(1))
    points = _deep_inside(rough).expand(len(boxes), -1, -1)
    kinds = torch.tensor([TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * _POINTS).expand(len(boxes), -1)
    prompts = (torch.cat([boxes, points], dim=1) + 0.5) * scale - 0.5
    answers = (image.best_answers(prompts[:, :count], kinds[:, :count]) for count in (2, 2 + _POINTS))
    logits, quality = (torch.cat(parts).cpu() for parts in zip(*answers, strict=True))
    masks = interpolate(logits[None], rough.shape, mode="bilinear")[0] > 0
    fits = (masks & rough).sum((1, 2)) / (masks | rough).sum((1, 2))
    return masks[(quality * stability_of(logits) ** 0.25 * fits).argmax()]


def _deep_inside(mask: Tensor) -> Tensor:
    """Points [P,2] as (x, y), each far from the mask's edge and from the points before it."""
    depth = torch.from_numpy(ndimage.distance_transform_edt(mask.numpy()))[mask]
    places, points = mask.nonzero().flip(1).float(), list[Tensor]()
    merit = depth
    for _ in range(_POINTS):
        points.append(places[merit.argmax()])
        merit = depth * torch.cdist(places, torch.stack(points)).amin(1)
    return torch.stack(points)
