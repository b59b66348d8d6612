"""Segments a picture with SAM at three levels, from a grid of points."""

from collections.abc import Callable
from functools import cached_property

import torch
from pydantic import BaseModel, ConfigDict, Field
from segment_anything.modeling import Sam
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import interpolate

from langsplat_st.language.masks import LEVELS, Masks, distinct, without_islands
from langsplat_st.language.model_files import locate
from langsplat_st.language.precision import narrow_linear_layers
from langsplat_st.language.sam_weights import load_sam

_PATCH, _CANVAS_PATCHES = 16, 64  # SAM was trained on 64x64 patches of 16 pixels
_LARGEST_SHARE = 0.95  # a mask of the whole picture says nothing about where anything is


class SegmenterSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    size: int = Field(ge=64, le=_PATCH * _CANVAS_PATCHES)
    points: int = Field(ge=1, le=4096)
    min_quality: float = Field(ge=0, le=1)
    min_stability: float = Field(ge=0, le=1)
    duplicate_iou: float = Field(gt=0, lt=1)


class Segmenter:
    """Finds its weights at once, so that a missing model fails early, but loads them only when it must."""

    def __init__(self, settings: SegmenterSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._weights, self.id = locate(settings.model, ("model.safetensors", "pytorch_model.bin"))

    @cached_property
    def _sam(self) -> Sam:
        sam = load_sam(self._weights).to(self._device)
        narrow_linear_layers(sam.image_encoder, self._device)
        return sam

    @torch.no_grad()
    def segment(self, pixels: Tensor, report: Callable[[float], None]) -> Masks:
        """Masks of a uint8 picture [H,W,3], at its size. `report` hears the share that is done."""
        settings = self._settings
        embedding = self._encode(pixels)
        points = _grid(settings.points, *embedding.shape[2:]).to(self._device)
        batches = points.split(64 if self._device.type == "cuda" else 4)
        found = []
        for i, batch in enumerate(batches):
            report((i + 1) / (len(batches) + 1))
            found.append(self._decode(embedding, batch))
        logits, quality, slots = (torch.cat(parts) for parts in zip(*found, strict=True))

        slot_levels = torch.eye(len(LEVELS), dtype=torch.bool)[slots.cpu()]
        kept, levels = distinct(logits > 0, slot_levels, quality, settings.duplicate_iou)
        masks = torch.zeros(len(kept), *pixels.shape[:2], dtype=torch.bool)
        for mask, coarse in zip(masks, logits[kept], strict=True):
            fine = interpolate(coarse[None, None], mask.shape, mode="bilinear")[0, 0]
            mask[:] = without_islands(fine.cpu() > 0)
        present = masks.flatten(1).any(1)
        return Masks(masks[present], levels[present])

    def _encode(self, pixels: Tensor) -> Tensor:
        """[1,256,rows,columns]. The picture takes the top left of SAM's canvas; the rest is not run."""
        sam = self._sam
        scale = self._settings.size / _PATCH / max(pixels.shape[:2])
        rows, columns = (max(1, round(side * scale)) for side in pixels.shape[:2])
        planes = pixels.to(self._device).permute(2, 0, 1)[None].float()
        planes = interpolate(planes, (rows * _PATCH, columns * _PATCH), mode="bilinear", antialias=True)

        positions = {"pos_embed": sam.image_encoder.pos_embed[:, :rows, :columns]}
        for i, block in enumerate(sam.image_encoder.blocks):
            if block.window_size == 0:  # global attention: keep the relative offsets that can occur
                for name, length in (("rel_pos_h", rows), ("rel_pos_w", columns)):
                    offsets = slice(_CANVAS_PATCHES - length, _CANVAS_PATCHES + length - 1)
                    positions[f"blocks.{i}.attn.{name}"] = getattr(block.attn, name)[offsets]
        return functional_call(sam.image_encoder, positions, ((planes - sam.pixel_mean) / sam.pixel_std,))

    def _decode(self, embedding: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The good answers to points [P,2]: logits [M,h,w], quality [M] and SAM's slot for each."""
        prompts = self._sam.prompt_encoder
        sparse, _ = prompts((points[:, None], torch.ones_like(points[:, :1])), None, None)
        positions = prompts.get_dense_pe()[:, :, : embedding.shape[2], : embedding.shape[3]]
        no_mask = prompts.no_mask_embed.weight.view(1, -1, 1, 1)
        logits, quality = self._sam.mask_decoder(embedding, positions, sparse, no_mask, multimask_output=True)
        stability = (logits > 1).sum((2, 3)) / (logits > -1).sum((2, 3)).clamp(min=1)
        good = (quality > self._settings.min_quality) & (stability > self._settings.min_stability)
        good &= (logits > 0).float().mean((2, 3)) < _LARGEST_SHARE
        return logits[good], (quality * stability)[good], good.nonzero()[:, 1]


def _grid(count: int, rows: int, columns: int) -> Tensor:
    """About `count` evenly spaced points (x, y) on a picture of so many patches, in SAM's pixels."""
    spacing = (rows * columns / count) ** 0.5
    steps = [(max(1, round(side / spacing)), side * _PATCH) for side in (columns, rows)]
    return torch.cartesian_prod(*((torch.arange(n) + 0.5) * length / n - 0.5 for n, length in steps))
