"""Encodes a picture of any shape and size with SAM 2."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from langsplat_st.models.precision import fast_dtype, half_on_gpu, narrow_linear_layers
from langsplat_st.models.sam_decoder import Attention, Block, DecoderLayers, MaskDecoder
from langsplat_st.models.sam_image import CELL, Encoding, SamImage
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json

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


class Sam2:
    """SAM 2 normally stretches its input to a square. Here the picture keeps its shape, and only the position
    encodings are stretched.
    """

    stride = 32  # of the encoder's last stage

    def __init__(self, weights: Path, device: torch.device) -> None:
        self._model, self._device = load_sam2(weights, device), device

    def encode(self, planes: Tensor) -> Encoding:
        mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in (_MEAN, _DEVIATION))
        with half_on_gpu(self._device):
            encoded = self._model.vision_encoder(((planes / 255 - mean) / deviation)[None].to(self._device))
        decoder, (quarter, half, coarse) = (
            self._model.mask_decoder,
            (m.float() for m in encoded.fpn_hidden_states),
        )
        maps = {"coarse": coarse, "half": decoder.conv_s1(half), "quarter": decoder.conv_s0(quarter)}
        return {name: values[0].permute(1, 2, 0).half().cpu().contiguous() for name, values in maps.items()}

    def image(self, encoding: Encoding) -> SamImage:
        model, prompts, device = self._model, self._model.prompt_encoder, self._device
        coarse, half, quarter = (encoding[name].to(device) for name in ("coarse", "half", "quarter"))
        embedding = coarse + model.no_memory_embedding[0] + prompts.no_mask_embed.weight
        cells = coarse.shape[1], coarse.shape[0]
        steps = ((torch.arange(count, device=device) + 0.5) / count for count in cells)
        positions = model.shared_image_embedding(torch.stack(torch.meshgrid(*steps, indexing="xy"), dim=-1))

        def tokens(points: Tensor, kinds: Tensor) -> Tensor:
            placed = prompts.shared_embedding((points + 0.5) / points.new_tensor(cells) / CELL)
            ending = prompts.not_a_point_embed.weight.expand(len(points), 1, -1)
            return torch.cat([placed + prompts.point_embed(kinds), ending], dim=1)

        layers, dtype = _layers(model.mask_decoder), fast_dtype(device) or torch.float32
        return SamImage(MaskDecoder(layers, embedding, positions, (half, quarter), dtype), tokens)


def _layers(stock: Any) -> DecoderLayers:
    def attention(layer: Any) -> Attention:
        return Attention(layer.q_proj, layer.k_proj, layer.v_proj, layer.o_proj)

    blocks = [
        Block(
            attention(block.self_attn),
            attention(block.cross_attn_token_to_image),
            block.mlp,
            attention(block.cross_attn_image_to_token),
            (block.layer_norm1, block.layer_norm2, block.layer_norm3, block.layer_norm4),
        )
        for block in stock.transformer.layers
    ]
    return DecoderLayers(
        torch.cat([stock.obj_score_token.weight, stock.iou_token.weight, stock.mask_tokens.weight]),
        blocks,
        attention(stock.transformer.final_attn_token_to_image),
        stock.transformer.layer_norm_final_attn,
        stock.iou_prediction_head,
        stock.output_hypernetworks_mlps,
        (stock.upscale_conv1, stock.upscale_layer_norm, stock.upscale_conv2),
    )
