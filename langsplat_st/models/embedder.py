"""Embeds masks and texts with an open_clip model."""

import pickle
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.models.crops import crops_of, langsplat_crop
from langsplat_st.models.model_files import locate
from langsplat_st.models.precision import half_on_gpu, narrow_linear_layers
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated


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
        self.width = validated(_Config, read_json(config), config).model_cfg.embed_dim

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

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors [T,D], on the CPU."""
        with self._lock:
            model, tokenizer = self._parts
            return model.encode_text(tokenizer(list(texts)).to(self._device), normalize=True).cpu()

    @torch.no_grad()
    def embed_masks(self, pixels: Tensor, masks: Tensor, settings: EmbedderSettings) -> Tensor:
        """Unit vectors [M,D] on the CPU, for at least one mask [M,H,W] of a uint8 picture [H,W,3]."""
        model, _ = self._parts
        config = model.visual.preprocess_cfg
        side = int(torch.tensor(config["size"]).max())
        mean, deviation = (
            torch.tensor(config[key], device=self._device).view(3, 1, 1) for key in ("mean", "std")
        )

        pixels = pixels.to(self._device)

        def crop(mask: Tensor) -> Tensor:
            if settings.crops == "langsplat":
                return langsplat_crop(pixels, mask, side)
            return crops_of(pixels, mask, settings.context, side)

        batches = masks.split(32 if self._device.type == "cuda" else 4)
        embeddings = []
        for batch in batches:
            crops = torch.cat([crop(mask) for mask in batch.to(self._device)])
            with half_on_gpu(self._device):
                each = normalize(model.encode_image((crops - mean) / deviation).float())
            embeddings.append(normalize(each.unflatten(0, (len(batch), -1)).sum(1)).cpu())
        return torch.cat(embeddings)
