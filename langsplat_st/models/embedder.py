"""Embeds masks and texts with an open_clip model."""

import pickle
import re
import threading
import unicodedata
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.models.crops import crop_on_black, langsplat_crop, stretched
from langsplat_st.models.model_files import locate
from langsplat_st.models.precision import half_on_gpu, half_precision, narrow_linear_layers
from langsplat_st.models.regions import Tile, patch_tokens, pooled
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated

# Crops on black are embedded at this fraction of the model's size. That halves their cost, and does as well.
_CROP_SCALE = 5 / 7


class EmbedderSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    crops: Literal["default", "langsplat"]
    context: float = Field(ge=1, le=4)


class _VisionConfig(BaseModel):
    timm_model_name: str | None = None
    timm_pool: str | None = None
    timm_proj: str | None = "linear"


class _ModelConfig(BaseModel):
    embed_dim: int
    vision_cfg: _VisionConfig = _VisionConfig()


class _Config(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    model_cfg: _ModelConfig


class Embedder:
    """An open_clip model. Weights are located at once, so a missing model fails early, and loaded on first use."""

    def __init__(self, name: str, device: torch.device, revision: str | None = None) -> None:
        weights, self.id = locate(
            name, ("open_clip_model.safetensors", "open_clip_pytorch_model.bin"), revision
        )
        self._folder, self._device = weights.parent, device
        self._lock = threading.Lock()  # tokenizers are not safe to share between threads
        config = self._folder / "open_clip_config.json"
        if not config.is_file():
            raise InputError(f"{name}: this is not an open_clip model, for it has no open_clip_config.json.")
        model = validated(_Config, read_json(config), config).model_cfg
        self.width, vision = model.embed_dim, model.vision_cfg
        # Whether many regions can be embedded from one pass. That takes a plain transformer with an attention pool.
        is_siglip = re.fullmatch(r"vit_\w+_siglip_\d+", vision.timm_model_name or "") is not None
        self.can_pool = is_siglip and vision.timm_pool == "map" and vision.timm_proj in (None, "", "none")

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        """The model and its tokenizer."""
        import open_clip  # takes seconds, which commands that use no model should not pay

        source = f"local-dir:{self._folder}"
        try:
            model = open_clip.create_model_from_pretrained(
                source, device=self._device, return_transform=False
            )
            tokenizer = open_clip.get_tokenizer(source)
        except (SafetensorError, pickle.UnpicklingError, OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self._folder}: open_clip cannot load this model ({str(error)[:200]})."
            ) from error
        model.eval().requires_grad_(False)
        narrow_linear_layers(model.visual, self._device)
        return model, tokenizer

    @cached_property
    def logit_scale(self) -> float:
        """The factor by which the model multiplies cosine similarities to get logits."""
        return float(self._parts[0].logit_scale.exp())

    def unreadable_words(self, text: str) -> list[str]:
        """The words that are in a script which the model was not trained on."""
        words = [word for word in text.split() if any(c.isalpha() and not _is_latin(c) for c in word)]
        return words if words and not self._is_multilingual else []

    @cached_property
    def _is_multilingual(self) -> bool:
        """English models have CLIP's own tokenizer, or one with no token for Chinese characters."""
        with self._lock:
            tokenizer = self._parts[1]
            unknown = getattr(getattr(tokenizer, "tokenizer", None), "unk_token_id", None)
            return unknown is not None and not (tokenizer(["\u732b"]) == unknown).any()

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str], exact: bool = True) -> Tensor:
        """Unit vectors [T,D], on the CPU. Without `exact`, they are computed in 16 bits if that is faster."""
        with self._lock, nullcontext() if exact else half_precision(self._device):
            model, tokenizer = self._parts
            return normalize(model.encode_text(tokenizer(list(texts)).to(self._device)).float()).cpu()

    @torch.no_grad()
    def embed_picture(self, pixels: Tensor) -> Tensor:
        """A unit vector [1,D] on the CPU, for the thing in the middle of a uint8 picture [H,W,3].

        The middle is pooled as a region, because that is how the segments that it is compared with were embedded.
        """
        height, width = pixels.shape[:2]
        middle = torch.zeros(1, height, width, dtype=torch.bool)
        middle[0, height // 6 : height - height // 6, width // 6 : width - width // 6] = True
        return self.embed_tiles(pixels, middle, [Tile((0, 0, width, height), [0])])

    @torch.no_grad()
    def embed_masks(self, pixels: Tensor, masks: Tensor, settings: EmbedderSettings) -> Tensor:
        """Unit vectors [M,D] on the CPU, for at least one mask [M,H,W] of a uint8 picture [H,W,3], each on black."""
        crop, side = (langsplat_crop if settings.crops == "langsplat" else crop_on_black), self._side
        if self.can_pool and settings.crops == "default":
            patch = self._parts[0].visual.trunk.patch_embed.patch_size[0]
            side = patch * round(_CROP_SCALE * side / patch)
        pixels, batches = pixels.to(self._device), masks.to(self._device).split(self._batch)
        return torch.cat(
            [self._embedded(torch.cat([crop(pixels, m, side) for m in batch])) for batch in batches]
        )

    @torch.no_grad()
    def embed_tiles(self, pixels: Tensor, masks: Tensor, tiles: Sequence[Tile]) -> Tensor:
        """Unit vectors [R,D] on the CPU, for each mask of each tile. If the model cannot pool, a tile has one mask."""
        pixels, masks, rows = pixels.to(self._device), masks.to(self._device), []
        for first in range(0, len(tiles), self._batch):
            batch = [
                (slice(y0, y1), slice(x0, x1), t.masks)
                for t in tiles[first : first + self._batch]
                for x0, y0, x1, y1 in [t.box]
            ]
            images = torch.cat([stretched(pixels[down, across], self._side) for down, across, _ in batch])
            if not self.can_pool:
                rows.append(self._embedded(images))
                continue
            trunk = self._parts[0].visual.trunk
            with half_on_gpu(self._device):
                tokens = patch_tokens(trunk, self._normalized(images)).float()
            for each, (down, across, chosen) in zip(tokens, batch, strict=True):
                rows.append(normalize(pooled(trunk.attn_pool, each, masks[chosen, down, across])).cpu())
        return torch.cat(rows)

    @property
    def _batch(self) -> int:
        return 64 if self._device.type == "cuda" else 8

    @cached_property
    def _side(self) -> int:
        return int(torch.tensor(self._parts[0].visual.preprocess_cfg["size"]).max())

    def _normalized(self, images: Tensor) -> Tensor:
        config = self._parts[0].visual.preprocess_cfg
        mean, deviation = (
            torch.tensor(config[key], device=self._device).view(3, 1, 1) for key in ("mean", "std")
        )
        return (images - mean) / deviation

    def _embedded(self, images: Tensor) -> Tensor:
        model, images = self._parts[0], self._normalized(images)
        with half_on_gpu(self._device):
            if self.can_pool:  # this way takes images of any size
                embeddings = model.visual.trunk.attn_pool(
                    patch_tokens(model.visual.trunk, images).flatten(1, 2)
                )
            else:
                embeddings = model.encode_image(images)
        return normalize(embeddings.float()).cpu()


def _is_latin(letter: str) -> bool:
    return unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "").startswith("LATIN")
