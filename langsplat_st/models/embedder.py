"""Embeds masks and texts with an image-text model in open_clip's format."""

import threading
import unicodedata
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.models.crops import crop_on_black, langsplat_crop, stretched
from langsplat_st.models.model_files import locate
from langsplat_st.models.precision import half_on_gpu, half_precision
from langsplat_st.models.regions import Tile
from langsplat_st.models.siglip import Siglip, is_siglip
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated

if TYPE_CHECKING:
    from langsplat_st.models.open_clip_model import OpenClipModel

# Crops on black are embedded at this fraction of the model's size. That halves their cost, and does as well.
_CROP_SCALE = 5 / 7


class EmbedderSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str
    crops: Literal["default", "langsplat"]
    context: float = Field(ge=1, le=4)


class _ModelConfig(BaseModel):
    embed_dim: int


class _Config(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    model_cfg: _ModelConfig


class Embedder:
    """Weights are located at once, so a missing model fails early, and loaded on first use."""

    def __init__(self, name: str, device: torch.device, revision: str | None = None) -> None:
        weights, self.id = locate(
            name, ("open_clip_model.safetensors", "open_clip_pytorch_model.bin"), revision
        )
        self._weights, self._device = weights, device
        self._lock = threading.Lock()  # tokenizers are not safe to share between threads
        config = weights.with_name("open_clip_config.json")
        if not config.is_file():
            raise InputError(f"{name}: this is not an open_clip model, for it has no open_clip_config.json.")
        self._config = read_json(config)
        self.width = validated(_Config, self._config, config).model_cfg.embed_dim
        self.can_pool = is_siglip(weights, self._config)  # whether one pass can embed many regions

    @cached_property
    def _model(self) -> "Siglip | OpenClipModel":
        if self.can_pool:
            return Siglip(self._weights, self._config, self._device)
        from langsplat_st.models.open_clip_model import OpenClipModel  # takes seconds

        return OpenClipModel(self._weights.parent, self._device)

    @property
    def logit_scale(self) -> float:
        """The factor by which the model multiplies cosine similarities to get logits."""
        return self._model.logit_scale

    def unreadable_words(self, text: str) -> list[str]:
        """The words that are in a script which the model was not trained on."""
        words = [word for word in text.split() if any(c.isalpha() and not _is_latin(c) for c in word)]
        return words if words and not self._model.is_multilingual else []

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str], exact: bool = True) -> Tensor:
        """Unit vectors [T,D], on the CPU. Without `exact`, they are computed in 16 bits if that is faster.

        Raises InputError for a text that is longer than the model reads.
        """
        with self._lock:
            for text in texts:
                self._require_read_whole(text)
            if isinstance(self._model, Siglip):
                return normalize(self._model.texts(texts, exact)).cpu()
            with nullcontext() if exact else half_precision(self._device):
                return normalize(self._model.texts(texts).float()).cpu()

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
        crop, side = (langsplat_crop if settings.crops == "langsplat" else crop_on_black), self._model.side
        if isinstance(self._model, Siglip) and settings.crops == "default":
            side = self._model.patch * round(_CROP_SCALE * side / self._model.patch)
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
            images = torch.cat(
                [stretched(pixels[down, across], self._model.side) for down, across, _ in batch]
            )
            if not isinstance(self._model, Siglip):
                rows.append(self._embedded(images))
                continue
            with half_on_gpu(self._device):
                tokens = self._model.patches(self._normalized(images)).float()
            for each, (down, across, chosen) in zip(tokens, batch, strict=True):
                rows.append(normalize(self._model.pooled(each, masks[chosen, down, across])).cpu())
        return torch.cat(rows)

    def _require_read_whole(self, text: str) -> None:
        count, most = self._model.token_count(text), self._model.context_length
        if count > most:
            raise InputError(
                f"The text that ends in {text[-40:]!r} is too long: it makes {count} tokens, and {self.id.name} "
                f"reads only {most}. Say it in fewer words."
            )

    @property
    def _batch(self) -> int:
        return 64 if self._device.type == "cuda" else 8

    def _normalized(self, images: Tensor) -> Tensor:
        mean, deviation = (
            torch.tensor(values, device=self._device).view(3, 1, 1)
            for values in (self._model.mean, self._model.deviation)
        )
        return (images - mean) / deviation

    def _embedded(self, images: Tensor) -> Tensor:
        with half_on_gpu(self._device):
            return normalize(self._model.images(self._normalized(images)).float()).cpu()


def _is_latin(letter: str) -> bool:
    return unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "").startswith("LATIN")
