"""Loads SAM from the weights on Hugging Face or from an original checkpoint."""

import pickle
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from segment_anything import sam_model_registry
from segment_anything.modeling import Sam

from langsplat_st.support.errors import InputError

_ARCHITECTURE_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}

# Maps the parameter names of transformers to those of segment_anything. The rules are applied in order.
_RENAMES = (
    (r"(layers\.\d+)\.layer_norm(\d)", r"\1.norm\2"),
    (r"vision_encoder\.layers", "image_encoder.blocks"),
    (r"vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    *(
        (rf"neck\.{name}", f"neck.{i}")
        for i, name in enumerate(("conv1", "layer_norm1", "conv2", "layer_norm2"))
    ),
    *(
        (rf"mask_embed\.{name}", f"mask_downscaling.{i}")
        for i, name in ((0, "conv1"), (1, "layer_norm1"), (3, "conv2"), (4, "layer_norm2"), (6, "conv3"))
    ),
    (r"\.point_embed\.", ".point_embeddings."),
    (
        r"(shared_image_embedding|prompt_encoder\.shared_embedding)\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
    *(
        (f"upscale_{name}", f"output_upscaling.{i}")
        for i, name in ((0, "conv1"), (1, "layer_norm"), (3, "conv2"))
    ),
    (r"layer_norm_final_attn", "norm_final_attn"),
    (r"(mlps\.\d+|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
)


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def load_sam(path: Path) -> Sam:
    try:
        if path.suffix == ".safetensors":
            weights = load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        if "vision_encoder.pos_embed" in weights:
            weights = {_renamed(name): tensor for name, tensor in weights.items()}
        sam = sam_model_registry[_ARCHITECTURE_BY_WIDTH[weights["image_encoder.pos_embed"].shape[-1]]]()
        sam.load_state_dict(weights)
    except (SafetensorError, pickle.UnpicklingError, EOFError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: these are not whole weights of SAM ViT-B, ViT-L or ViT-H.") from error
    return sam.eval().requires_grad_(False)
