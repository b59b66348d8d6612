"""Segments a picture with SAM, at three levels."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.models.masks import LEVELS, Masks, cleaned, distinct, stability_of
from langsplat_st.models.model_files import locate
from langsplat_st.models.outlines import outlined
from langsplat_st.models.prompts import Spots, agreed_boxes, grid_for_things
from langsplat_st.models.sam import MAX_SIZE, Sam1
from langsplat_st.models.sam2 import Sam2, is_sam2
from langsplat_st.models.sam_image import BOTTOM_RIGHT, CELL, TOP_LEFT, Encoding, SamImage, SamModel, fitted

DEFAULT_MODEL = "facebook/sam-vit-base"
_LARGEST_SHARE = 0.95  # a mask of the whole picture says nothing about where anything is
# The fraction of the prompts that go on a grid, and the number of rounds that spend the rest on blobs. Each round skips
# the blobs that earlier rounds segmented.
_GRID_SHARE, _SPOT_ROUNDS = 1 / 4, 4
_SPOT_WINDOW = (
    1 / 3
)  # of the picture's longer side: what a blob's prompt sees. Larger things are left to the grid.
_POINTS_PER_BOX = 32
_BOXED_STABILITY = 0.75  # of `min_stability`: a thing with many thin parts has a long, soft edge
_WHOLE = 2  # the slot of a prompt's largest mask


class SegmenterSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    rules: Literal["default", "langsplat"]
    size: int = Field(ge=64, le=MAX_SIZE)
    points: int = Field(ge=1, le=16_384)
    crop_layers: int = Field(ge=0, le=3)
    min_quality: float = Field(ge=0, le=1)
    min_stability: float = Field(ge=0, le=1)
    duplicate_iou: float = Field(gt=0, lt=1)


class Segmenter:
    """A SAM or SAM 2 model. Weights are located at once, so a missing model fails early, and loaded on first use."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._device = device
        self._weights, self.id = locate(name, ("model.safetensors", "pytorch_model.bin"))

    @cached_property
    def _model(self) -> SamModel:
        return (Sam2 if is_sam2(self._weights) else Sam1)(self._weights, self._device)

    @torch.no_grad()
    def encode(self, pixels: Tensor, size: int) -> Encoding:
        """Encodes a uint8 picture [H,W,3], as if its longer side had this size. That is most of the work."""
        return self._model.encode(fitted(pixels, size, self._model.stride))

    @torch.no_grad()
    def segment(
        self, pixels: Tensor, encoding: Encoding, settings: SegmenterSettings, is_plain: Tensor
    ) -> Masks:
        """The masks of an encoded picture, at no more than the size that the model saw.

        `is_plain` [h,w] marks the floors, walls and ceilings, which get few prompts.
        """
        image = self._model.image(encoding)
        spots = Spots(fitted(pixels, settings.size, self._model.stride).permute(1, 2, 0) / 255)
        logits, quality, slots = _prompted(image, spots, is_plain, settings)
        levels = torch.eye(len(LEVELS), dtype=torch.bool)[slots.cpu()]
        kept, levels = distinct(logits > 0, levels, quality, settings.duplicate_iou)
        masks = cleaned(logits[kept], mask_shape(pixels, settings.size))
        is_present = torch.from_numpy(masks.numpy().any((1, 2)))
        return Masks(masks[is_present], levels[is_present])

    @torch.no_grad()
    def segment_as_langsplat(
        self, pixels: Tensor, settings: SegmenterSettings, report: Callable[[float], None]
    ) -> Masks:
        """Full-size masks of a uint8 picture [H,W,3]. `report` is called with the fraction that is done."""
        from langsplat_st.models import langsplat_masks  # its torchvision takes a second to import

        def image(crop: Tensor) -> SamImage:
            return self._model.image(self.encode(crop, settings.size))

        limits = settings.points, settings.crop_layers, settings.min_quality, settings.min_stability
        return langsplat_masks.segment(image, pixels, *limits, report)

    @torch.no_grad()
    def outline(
        self, encoding: Encoding, roughs: Tensor, shape: Sequence[int], thorough: bool = False
    ) -> Tensor:
        """The true outlines [B,*shape] of things, from their rough masks [B,h,w] of any size, none of them empty."""
        return cleaned(outlined(self._model.image(encoding), roughs, thorough), shape)


def mask_shape(pixels: Tensor, size: int) -> list[int]:
    return [max(1, round(side * min(1, size / max(pixels.shape[:2])))) for side in pixels.shape[:2]]


def _prompted(
    image: SamImage, spots: Spots, is_plain: Tensor, settings: SegmenterSettings
) -> tuple[Tensor, ...]:
    """The logits, quality and slots of every mask that passes the quality, stability and size filters."""
    nothing = torch.zeros(0, image.height // 4, image.width // 4, device=image.device)
    found, doubtful, known = (
        [(nothing, nothing[:, 0, 0], nothing[:, 0, 0].long())],
        [nothing > 0],
        [nothing > 0],
    )

    def add(logits: Tensor, quality: Tensor, slots: Tensor, leniency: float = 1.0) -> None:
        stability, masks = stability_of(logits), logits > 0
        is_sure = (quality > settings.min_quality) & (stability > leniency * settings.min_stability)
        is_good = is_sure & (logits.sign().mean((1, 2)) < 2 * _LARGEST_SHARE - 1)
        found.append((logits[is_good], (quality * stability)[is_good], slots[is_good]))
        known.append(masks[is_good])
        doubtful.append(masks[~is_good & (slots == _WHOLE)])

    on_grid = max(1, round(_GRID_SHARE * settings.points))
    for answers in image.answers(grid_for_things(on_grid, image.height, image.width, is_plain), -1, True):
        add(*answers)
    window = round(_SPOT_WINDOW * max(image.height, image.width) / CELL)
    for _ in range(_SPOT_ROUNDS):
        points = spots.take((settings.points - on_grid) // _SPOT_ROUNDS, torch.cat(known).cpu())
        for answers in image.answers(points, -1, True, window):
            add(*answers)
    boxes = agreed_boxes(torch.cat(doubtful), torch.cat(known), settings.points // _POINTS_PER_BOX)
    if len(boxes):
        kinds = torch.tensor([TOP_LEFT, BOTTOM_RIGHT]).expand(len(boxes), -1)
        logits, quality = image.best_answers(4 * boxes + 1.5, kinds)
        add(logits, quality, torch.full_like(quality, _WHOLE, dtype=torch.long), _BOXED_STABILITY)
    return tuple(torch.cat(parts) for parts in zip(*found, strict=True))
