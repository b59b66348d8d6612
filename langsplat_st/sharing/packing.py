"""Packs splats into the 19 bytes each that static/renderer.js reads.

A position is three 16-bit numbers within the box of its chunk of neighbours. A rotation takes four bytes, and the
scales, the opacity and the colour seven. Harmonics are a 16-bit index into a palette. The last two bytes are a label.
"""

import base64
import gzip
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langsplat_st.formats.quaternions import packed_smallest_three
from langsplat_st.geometry.splats import SH_DC, Splats
from langsplat_st.raster.chunks import CHUNK, chunk_order
from langsplat_st.raster.stages import Gaussians

_MOST_COEFFICIENTS = 16  # degree 3
_MOST_ENTRIES, _GAUSSIANS_PER_ENTRY = 4096, 48  # of the palette, which then costs under a byte a Gaussian
_SAMPLES_PER_ENTRY, _ROUNDS = 16, 6
_THINNEST, _SCALE_RANGE = 0.02, 16.0  # of the median scale; and the widest range of the scales' logarithms
_COLOR_RANGE = (-1.0, 3.0)


def packed(splats: Splats, labels: Tensor) -> dict[str, Any]:
    """JSON-ready values. `labels` [N] are under 65,536. Gaussians that can never be seen are left out."""
    ids, bounds = chunk_order(Gaussians(*splats.geometry))
    rows = ids.long().where(
        ids >= 0, ids[::CHUNK].repeat_interleave(CHUNK)
    )  # padding repeats its chunk's first
    corners, sides = bounds[:, :3] - bounds[:, 3:6], 2 * bounds[:, 3:6]
    places = (splats.means[rows].view(-1, CHUNK, 3) - corners[:, None]) / sides[:, None]

    logs, colors = splats.scales[rows].abs().log(), 0.5 + SH_DC * splats.sh[rows, 0]
    usual = float(logs.amax(1).median().clamp(min=-60)) if len(rows) else 0.0
    thinnest = usual + math.log(_THINNEST)
    scale_range, color_range = _range(logs, thinnest, thinnest + _SCALE_RANGE), _range(colors, *_COLOR_RANGE)
    palette, entries = _palette(splats.sh[:, 1:_MOST_COEFFICIENTS].flatten(1), rows)
    most = float(palette.abs().max()) if palette.numel() else 0.0
    columns = [
        _steps(places.flatten(0, 1), 0, 1, np.uint16),
        labels[rows, None].numpy().astype(np.uint16),
        packed_smallest_three(splats.quats[rows])[:, None].numpy(),
        _steps(logs, *scale_range),
        _steps(splats.opacities[rows, None] * (ids[:, None] >= 0), 0, 1),
        _steps(colors, *color_range),
        entries[:, None].numpy().astype(np.uint16),
    ]
    return {
        "count": len(rows),
        "degree": min(splats.sh_degree, 3),
        "antialiased": splats.antialiased,
        "scaleRange": scale_range,
        "colorRange": color_range,
        "paletteRange": (-most, most),
        # One byte of every Gaussian at a time, since like bytes compress better together.
        "planes": [
            _text(plane) for column in columns for plane in np.ascontiguousarray(column).view(np.uint8).T
        ],
        "chunks": _text(torch.cat([corners, sides], dim=1).numpy()),
        "palette": _text(_steps(palette, -most, most)),
    }


def _range(values: Tensor, least: float, most: float) -> tuple[float, float]:
    low, high = values.nan_to_num().clamp(least, most).aminmax() if len(values) else (least, most)
    return float(low), float(high)


def _steps(values: Tensor, low: float, high: float, dtype: type[np.integer] = np.uint8) -> np.ndarray:
    shares = ((values - low) / (high - low)).nan_to_num_().clamp_(0, 1)
    return shares.mul_(np.iinfo(dtype).max).round_().numpy().astype(dtype)


def _text(values: np.ndarray) -> str:
    return base64.b64encode(gzip.compress(values.tobytes(), 6, mtime=0)).decode()


def _palette(harmonics: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Clusters `harmonics[rows]` by k-means. Returns the centres, and the index of each row's centre."""
    if not harmonics.numel() or not len(rows):
        return harmonics.new_zeros(1, harmonics.shape[1]), torch.zeros_like(rows)
    count = min(_MOST_ENTRIES, len(rows) // _GAUSSIANS_PER_ENTRY)
    shuffled = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    some = harmonics[shuffled[: _SAMPLES_PER_ENTRY * count]].nan_to_num(0, 0, 0)
    centres = some[:count].clone()

    def nearest(values: Tensor) -> np.ndarray:
        return torch.addmm(centres.square().sum(1), values, centres.T, alpha=-2).numpy().argmin(1)

    for _ in range(_ROUNDS):
        owners = torch.from_numpy(np.concatenate([nearest(part) for part in some.split(2048)]))
        centres.scatter_reduce_(0, owners[:, None].expand_as(some), some, "mean", include_self=False)
    return centres, torch.from_numpy(np.concatenate([nearest(harmonics[part]) for part in rows.split(2048)]))
