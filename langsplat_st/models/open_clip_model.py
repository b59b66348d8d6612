"""Runs any other image-text model, through open_clip."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import open_clip
import torch
from safetensors import SafetensorError
from torch import Tensor

from langsplat_st.models.precision import narrow_linear_layers
from langsplat_st.support.errors import InputError


class OpenClipModel:
    """It offers what `Siglip` does, apart from patches and pooling."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        source, self._device = f"local-dir:{folder}", device
        try:
            model = open_clip.create_model_from_pretrained(source, device=device, return_transform=False)
            self._tokenizer = open_clip.get_tokenizer(source)
        except (SafetensorError, pickle.UnpicklingError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{folder}: open_clip cannot load this model ({str(error)[:200]}).") from error
        self._model, config = model.eval().requires_grad_(False), model.visual.preprocess_cfg
        narrow_linear_layers(model.visual, device)
        self.side, self.mean, self.deviation = (
            int(torch.tensor(config["size"]).max()),
            config["mean"],
            config["std"],
        )
        self.logit_scale = float(model.logit_scale.exp())
        self.context_length: int = self._tokenizer.context_length
        # English models have CLIP's own tokenizer, or one with no token for Chinese characters.
        unknown = getattr(getattr(self._tokenizer, "tokenizer", None), "unk_token_id", None)
        self.is_multilingual = unknown is not None and not (self._tokenizer(["\u732b"]) == unknown).any()

    def token_count(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=True))

    def texts(self, texts: Sequence[str]) -> Tensor:
        return self._model.encode_text(self._tokenizer(list(texts)).to(self._device))

    def images(self, images: Tensor) -> Tensor:
        return self._model.encode_image(images)
