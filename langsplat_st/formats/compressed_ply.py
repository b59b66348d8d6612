"""PlayCanvas's compressed PLY: four 32-bit words per Gaussian, quantised within per-chunk min/max ranges."""

import math

import numpy as np
import torch
from plyfile import PlyData
from torch import Tensor

from langsplat_st.formats.ply_columns import columns, harmonics
from langsplat_st.formats.quaternions import from_smallest_three
from langsplat_st.geometry.splats import Splats, sh_from_rgb
from langsplat_st.support.errors import InputError

CHUNK = 256  # consecutive Gaussians that share one set of min/max ranges


def unpack(data: PlyData) -> Splats:
    vertex = data["vertex"]
    if "chunk" not in data or data["chunk"].count * CHUNK < vertex.count:
        raise InputError(f"it is compressed, but lacks a `chunk` row for every {CHUNK} Gaussians")
    chunks, chunk_of = data["chunk"], torch.arange(vertex.count) // CHUNK

    def within_ranges(fractions: Tensor, names: list[str]) -> Tensor:
        low, high = (columns(chunks, [f"{end}_{name}" for name in names])[chunk_of] for end in ("min", "max"))
        return torch.lerp(low, high, fractions)

    words = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]
    position, rotation, scale, color = columns(vertex, words, np.int64).T
    rgba = _fractions(color, (8, 8, 8, 8))
    # Early files have no ranges for colour.
    rgb = within_ranges(rgba[:, :3], ["r", "g", "b"]) if "min_r" in chunks else rgba[:, :3]
    return Splats(
        means=within_ranges(_fractions(position, (11, 10, 11)), ["x", "y", "z"]),
        quats=_quaternions(rotation),
        scales=within_ranges(_fractions(scale, (11, 10, 11)), ["scale_x", "scale_y", "scale_z"]).exp(),
        opacities=rgba[:, 3].contiguous(),
        sh=_harmonics(sh_from_rgb(rgb)[:, 0], data),
    )


def _fractions(words: Tensor, widths: tuple[int, ...]) -> Tensor:
    """Unpacks bit fields of these widths from the low end of each word, highest first, scaled to [0, 1]."""
    fields = [(words >> sum(widths[i + 1 :]) & 2**bits - 1) / (2**bits - 1) for i, bits in enumerate(widths)]
    return torch.stack(fields, dim=1).float()


def _quaternions(words: Tensor) -> Tensor:
    """Decodes quaternions [N,4]. The top two bits index the largest component, which is positive and not stored."""
    return from_smallest_three((_fractions(words, (10, 10, 10)) - 0.5) * math.sqrt(2), words >> 30 & 3)


def _harmonics(dc: Tensor, data: PlyData) -> Tensor:
    """Decodes the harmonics above degree 0 [N,K-1,3]. Each is a byte: one of 256 equal bins over [-4, 4]."""
    count = data["vertex"].count
    if "sh" not in data or not data["sh"].properties:
        return dc[:, None]
    if data["sh"].count != count:
        raise InputError(f"it has {count} Gaussians, but harmonics for {data['sh'].count}")
    sh = harmonics(dc, data["sh"])
    sh[:, 1:].add_(0.5).div_(32).sub_(4)
    return sh
