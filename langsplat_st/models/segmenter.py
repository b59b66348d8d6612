"""Segments a picture with SAM, at three levels."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn.functional import interpolate

from langsplat_st.models import langsplat_masks as langsplat
from langsplat_st.models.masks import LEVELS, Masks, distinct, stability_of, without_islands
from langsplat_st.models.model_files import locate
from langsplat_st.models.prompts import Spots, agreed_boxes, grid
from langsplat_st.models.sam import MAX_SIZE, EncodedImage, speed_up
from langsplat_st.models.sam2 import BOTTOM_RIGHT, TOP_LEFT, Sam2Image, is_sam2, load_sam2
from langsplat_st.models.sam_weights import load_sam

_LARGEST_SHARE = 0.95  # a mask of the whole picture says nothing about where anything is
# The fraction of the prompts that go on a grid, and the number of rounds that spend the rest on blobs. Each round skips
# the blobs that earlier rounds segmented.
_GRID_SHARE, _SPOT_ROUNDS = 1 / 3, 4
_POINTS_PER_BOX = 10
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

    def __init__(self, settings: SegmenterSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._weights, self.id = locate(settings.model, ("model.safetensors", "pytorch_model.bin"))

    @cached_property
    def _encoder(self) -> Callable[[Tensor, int], EncodedImage | Sam2Image]:
        if is_sam2(self._weights):
            return partial(Sam2Image, load_sam2(self._weights, self._device))
        sam = load_sam(self._weights).to(self._device)
        speed_up(sam)
        return partial(EncodedImage, sam)

    @torch.no_grad()
    def segment(self, pixels: Tensor, report: Callable[[float], None]) -> Masks:
        """Full-size masks of a uint8 picture [H,W,3]. `report` is called with the fraction that is done."""
        s = self._settings
        if s.rules == "langsplat":
            return langsplat.segment(
                self._encode, pixels, s.points, s.crop_layers, s.min_quality, s.min_stability, report
            )
        logits, quality, slots = self._prompted(self._encode(pixels), report)
        kept, levels = distinct(
            logits > 0, torch.eye(len(LEVELS), dtype=torch.bool)[slots.cpu()], quality, s.duplicate_iou
        )
        masks = torch.zeros(len(kept), *pixels.shape[:2], dtype=torch.bool)
        for mask, coarse in zip(masks, logits[kept], strict=True):
            fine = interpolate(coarse[None, None], mask.shape, mode="bilinear")[0, 0]
            mask[:] = without_islands(fine.cpu() > 0)
        present = masks.flatten(1).any(1)
        return Masks(masks[present], levels[present])

    def _encode(self, pixels: Tensor) -> EncodedImage | Sam2Image:
        return self._encoder(pixels, self._settings.size)

    def _prompted(
        self, image: EncodedImage | Sam2Image, report: Callable[[float], None]
    ) -> tuple[Tensor, ...]:
        """The logits, quality and slots of every mask that passes the quality, stability and size filters."""
        settings = self._settings
        found: list[tuple[Tensor, Tensor, Tensor]] = []
        spots = Spots(image.planes.permute(1, 2, 0).cpu() / 255)
        points = grid(max(1, round(_GRID_SHARE * settings.points)), image.height, image.width)
        each_round = (settings.points - len(points)) // _SPOT_ROUNDS
        doubtful = []
        for turn in range(1 + _SPOT_ROUNDS):
            report((turn + 1) / (_SPOT_ROUNDS + 2))
            if turn > 0:
                points = spots.take(each_round, torch.cat([logits > 0 for logits, _, _ in found]).cpu())
            for logits, quality, slots in image.answers(points, -1, by_area=True):
                good, rank = self._judged(logits, quality)
                found.append((logits[good], rank[good], slots[good]))
                doubtful.append(logits[~good & (slots == _WHOLE)] > 0)
        if isinstance(image, Sam2Image):
            known = torch.cat([logits > 0 for logits, _, _ in found])
            corners = 4 * agreed_boxes(torch.cat(doubtful), known, settings.points // _POINTS_PER_BOX) + 1.5
            if len(corners):
                kinds = torch.tensor([TOP_LEFT, BOTTOM_RIGHT]).expand(len(corners), -1)
                logits, quality = image.best_answers(corners, kinds)
                good, rank = self._judged(logits, quality, _BOXED_STABILITY)
                found.append(
                    (logits[good], rank[good], torch.full_like(rank, _WHOLE, dtype=torch.long)[good])
                )
        return tuple(torch.cat(parts) for parts in zip(*found, strict=True))

    def _judged(self, logits: Tensor, quality: Tensor, leniency: float = 1.0) -> tuple[Tensor, Tensor]:
        """Which masks pass the filters, and a score that decides between near-duplicates."""
        stability = stability_of(logits)
        is_sure = (quality > self._settings.min_quality) & (
            stability > leniency * self._settings.min_stability
        )
        return is_sure & ((logits > 0).float().mean((1, 2)) < _LARGEST_SHARE), quality * stability
