"""Runs SAM 2 on a picture of any shape and size. Its encoder is a fraction of the cost of SAM's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import interpolate

from langsplat_st.models.masks import ranked_answers
from langsplat_st.models.precision import fast_dtype, half_on_gpu, narrow_linear_layers
from langsplat_st.models.sam2_decoder import MaskDecoder
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json

OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # the kinds of point in a prompt
_STRIDE = 32  # of the encoder's last stage, so each side must be a multiple of it
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CONFIGS = ("vision_config", "prompt_encoder_config", "mask_decoder_config")


def is_sam2(weights: Path) -> bool:
    config = weights.with_name("config.json")
    return config.is_file() and str(read_json(config).get("model_type")).startswith("sam2")


def load_sam2(weights: Path, device: torch.device) -> Any:
    """The image half of a SAM 2 checkpoint from Hugging Face. Its layers for video are left out."""
    from transformers import (
        Sam2Config,
        Sam2Model,
    )  # takes seconds, which commands that use no model should not pay

    config = read_json(weights.with_name("config.json"))
    try:
        model = Sam2Model(Sam2Config(**{name: config[name] for name in _CONFIGS}))
        stored = load_file(weights)
        model.load_state_dict({name: stored[name] for name in model.state_dict()})
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"{weights}: these are not whole weights of SAM 2.") from error
    model = model.eval().requires_grad_(False).to(device)
    narrow_linear_layers(model.vision_encoder, device)
    return model


class Sam2Image:
    """SAM 2's encoding of one picture. It offers what `sam.EncodedImage` does.

    SAM 2 normally stretches its input to a square. Here the picture keeps its shape, and only the position encodings
    are stretched.
    """

    def __init__(self, model: Any, pixels: Tensor, size: int) -> None:
        """`pixels` is uint8 [H,W,3], and `size` the longer side that the model sees."""
        self._model, self._device = model, model.no_memory_embedding.device
        scale = size / _STRIDE / max(pixels.shape[:2])
        self.height, self.width = (_STRIDE * max(1, round(side * scale)) for side in pixels.shape[:2])
        self.batch = 64 if self._device.type == "cuda" else 12
        planes = pixels.to(self._device).permute(2, 0, 1)[None].float()
        self.planes = interpolate(planes, (self.height, self.width), mode="bilinear", antialias=True)[0]

        mean, deviation = (
            torch.tensor(values, device=self._device).view(3, 1, 1) for values in (_MEAN, _DEVIATION)
        )
        with half_on_gpu(self._device):
            maps = model.vision_encoder(((self.planes / 255 - mean) / deviation)[None]).fpn_hidden_states
        decoder, (quarter, half, coarse) = model.mask_decoder, (m.float() for m in maps)
        coarse, half, quarter = (
            m[0].permute(1, 2, 0).contiguous()
            for m in (coarse, decoder.conv_s1(half), decoder.conv_s0(quarter))
        )
        embedding = coarse + model.no_memory_embedding[0] + model.prompt_encoder.no_mask_embed.weight
        steps = ((torch.arange(n, device=self._device) + 0.5) / n for n in reversed(coarse.shape[:2]))
        positions = model.shared_image_embedding(torch.stack(torch.meshgrid(*steps, indexing="xy"), dim=-1))
        dtype = fast_dtype(self._device) or torch.float32
        self._decoder = MaskDecoder(decoder, embedding, positions, (half, quarter), dtype)

    def answers(
        self, points: Tensor, min_quality: float, by_area: bool = False
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for batch in points.split(self.batch) if len(points) else ():
            logits, quality = self._decoded(batch[:, None], torch.full((len(batch), 1), INSIDE), min_quality)
            yield ranked_answers(logits, quality, min_quality, by_area)

    def best_answers(self, points: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [B,height/4,width/4] and the quality [B] of the best mask for each of some prompts.

        A prompt is K `points` [B,K,2] with their `kinds` [B,K]. The corners of a box come first.
        """
        batches = zip(points.split(self.batch), kinds.split(self.batch), strict=True)
        logits, quality = map(torch.cat, zip(*(self._decoded(*batch, -1) for batch in batches), strict=True))
        quality, best = quality.max(1)
        return logits[torch.arange(len(best)), best], quality

    def _decoded(self, points: Tensor, kinds: Tensor, min_quality: float) -> tuple[Tensor, Tensor]:
        encoder = self._model.prompt_encoder
        places = ((points + 0.5) / torch.tensor([self.width, self.height])).to(self._device)
        tokens = encoder.shared_embedding(places) + encoder.point_embed(kinds.to(self._device))
        ending = encoder.not_a_point_embed.weight.expand(len(points), 1, -1)
        return self._decoder.decode(torch.cat([tokens, ending], dim=1), min_quality)
