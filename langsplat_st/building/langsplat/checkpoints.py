"""Reads LangSplat's Gaussian and autoencoder checkpoints. They are pickles, so only allow-listed types are loaded."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError

# Allowed in addition to torch's defaults: a checkpoint holds the scene's extent as a NumPy 1 or NumPy 2 scalar.
_SCALAR = np.float64(0).__reduce__()[0]
_ALLOWED: list[Any] = [
    *((_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *(np.dtype, np.dtypes.Float64DType, np.dtypes.Float32DType),
]
_LOOK_ALIKES = {
    12: "it is a plain 3DGS checkpoint, with no language latents",
    14: "it is from LangSplatV2, whose codebooks are not supported",
}
_MOST_LATENTS = 64  # anything wider is taken to be full features and not autoencoder latents


def _unpickled(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: this is not a torch checkpoint, or it is cut off.")
    try:
        with torch.serialization.safe_globals(_ALLOWED):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        what = named[1] if named else "an object"
        raise InputError(
            f"{path}: it holds {what}, which LangSplat never saves and which is unsafe to load."
        ) from error
    except RuntimeError as error:
        raise InputError(f"{path}: this is not a torch checkpoint, or it is damaged.") from error


def read_gaussians(path: Path) -> tuple[Splats, Tensor]:
    """The splats, and their latents [N,d] before normalising."""
    saved = _unpickled(path)
    if not (isinstance(saved, tuple | list) and len(saved) == 2 and isinstance(saved[0], tuple | list)):
        raise InputError(f"{path}: not a LangSplat checkpoint: it is not a pair of a state and an iteration.")
    state = saved[0]
    if len(state) != 13:
        cause = _LOOK_ALIKES.get(len(state), f"its state has {len(state)} items, and LangSplat's has 13")
        raise InputError(f"{path}: not a LangSplat checkpoint: {cause}.")

    def item(index: int, name: str, *row: int | None) -> Tensor:
        value = state[index]
        if isinstance(value, Tensor) and value.is_floating_point() and value.ndim == 1 + len(row):
            expected = zip((len(state[1]), *row), value.shape, strict=True)
            if all(want in (None, got) for want, got in expected):
                return value.detach().float().clone()
        found = (
            f"has shape {list(value.shape)}" if isinstance(value, Tensor) else f"is a {type(value).__name__}"
        )
        raise InputError(f"{path}: not a LangSplat checkpoint: item {index}, the {name}, {found}.")

    means, latents = item(1, "centres", 3), item(7, "latents", None)
    if latents.shape[1] > _MOST_LATENTS:
        raise InputError(
            f"{path}: it has {latents.shape[1]} features a Gaussian and not an autoencoder's latents, as Occam's "
            "LGS writes. Save them as an [N,D] .npy, and build with `features`."
        )
    sh = torch.cat([item(2, "colours", 1, 3), item(3, "harmonics", None, 3)], dim=1)
    degree = state[0]
    if not isinstance(degree, int) or not 0 <= degree <= 4 or sh.shape[1] < (degree + 1) ** 2:
        raise InputError(f"{path}: not a LangSplat checkpoint: its degree of harmonics is {degree!r}.")
    opacities, scales = item(6, "opacities", 1)[:, 0].sigmoid(), item(4, "scales", 3).exp()
    return Splats(
        means, item(5, "rotations", 4), scales, opacities, sh[:, : (degree + 1) ** 2].contiguous()
    ), latents


def read_decoder(path: Path, latent_width: int) -> list[tuple[Tensor, Tensor]]:
    """The weight and bias of each of the decoder's layers. Their widths are whatever the file has."""
    state = _unpickled(path)
    names = [name for name in state if str(name).startswith("decoder.")] if isinstance(state, dict) else []
    layers = [(f"decoder.{2 * i}.weight", f"decoder.{2 * i}.bias") for i in range(len(names) // 2)]
    if not names or set(names) != {name for layer in layers for name in layer}:
        raise InputError(
            f"{path}: not LangSplat's autoencoder, whose decoder is decoder.0, decoder.2 and so on."
        )
    decoder, width = [], latent_width
    for weight_name, bias_name in layers:
        weight, bias = (
            torch.as_tensor(state[weight_name]).float().clone(),
            torch.as_tensor(state[bias_name]).float().clone(),
        )
        if weight.shape != (bias.numel(), width):
            raise InputError(
                f"{path}: {weight_name} has shape {list(weight.shape)}, but its input is {width} wide."
            )
        decoder.append((weight, bias))
        width = len(bias)
    return decoder
