"""Writes splats as glTF primitives with float32 attributes.

The conversion to glTF's frame is applied to the data itself, because some viewers ignore a node's transform.
"""

import base64
import json
import logging
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.formats import comments, frames
from langsplat_st.formats.gltf.document import (
    BINARY_CHUNK,
    EXTENSION,
    FLOAT,
    JSON_CHUNK,
    MAGIC,
    TYPES,
    harmonic_names,
)
from langsplat_st.geometry.splats import SH_DC, Splats
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

_POINTS, _VERTEX_DATA = 0, 34962
_LARGEST_GLB = 2**32 - 2**20


def write(splats: Splats, path: Path) -> None:
    if splats.elements:
        log.warning("glTF cannot hold the PLY elements %s, so they are left out.", ", ".join(splats.elements))
    standing = frames.standing(splats.up or (0, -1, 0))
    is_turned = not torch.equal(standing, torch.eye(4, dtype=standing.dtype))
    kept = (comments.without_place if is_turned else comments.without_up)(splats.comments)
    splats = frames.transformed(splats, frames.FROM_GLTF @ standing)
    place = {"translation": splats.offset} if any(splats.offset) else {}
    write_nodes([(replace(splats, comments=kept), place)], path)


def write_nodes(
    nodes: Sequence[tuple[Splats, dict[str, Any]]], path: Path, about: dict[str, Any] | None = None
) -> None:
    """Each node is splats in glTF's frame, and its JSON. `about` is the scene's `extras`."""
    arrays, accessors, meshes = list[np.ndarray](), list[dict[str, Any]](), []
    for splats, _ in nodes:
        own = {name: np.ascontiguousarray(values, "<f4") for name, values in _attributes(splats).items()}
        numbers = {name: number for number, name in enumerate(own, len(arrays))}
        arrays += own.values()
        accessors += [
            {
                "bufferView": numbers[name],
                "componentType": FLOAT,
                "count": len(array),
                "type": TYPES[array.shape[1]],
            }
            for name, array in own.items()
        ]
        accessors[numbers["POSITION"]] |= {
            "min": own["POSITION"].min(0).tolist(),
            "max": own["POSITION"].max(0).tolist(),
        }
        notes = {"antialiased": splats.antialiased, "comments": splats.comments}
        primitive = {
            "mode": _POINTS,
            "attributes": numbers,
            "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
            **(
                {"extras": {name: note for name, note in notes.items() if note}}
                if any(notes.values())
                else {}
            ),
        }
        meshes.append({"primitives": [primitive]})
    ends = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    if ends[-1] > _LARGEST_GLB:
        raise InputError("glTF holds at most 4 GB. Write a .ply")
    buffer: dict[str, Any] = {"byteLength": ends[-1]}
    root = {
        "asset": {"version": "2.0", "generator": "langsplat_st"},
        "extensionsUsed": [EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes)))} | ({"extras": about} if about else {})],
        "nodes": [{"mesh": number} | node for number, (_, node) in enumerate(nodes)],
        "meshes": meshes,
        "accessors": accessors,
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": end - start, "target": _VERTEX_DATA}
            for start, end in pairwise(ends)
        ],
        "buffers": [buffer],
    }
    with path.open("wb") as file:
        if path.suffix.lower() == ".gltf":  # embed the buffer, so that the output is a single file
            buffer["uri"] = (
                "data:application/octet-stream;base64,"
                + base64.b64encode(b"".join(a.tobytes() for a in arrays)).decode()
            )
            file.write(json.dumps(root).encode())
            return
        text = json.dumps(root).encode()
        text += b" " * (-len(text) % 4)
        file.write(struct.pack("<4sIII4s", MAGIC, 2, 28 + len(text) + ends[-1], len(text), JSON_CHUNK) + text)
        file.write(struct.pack("<I4s", ends[-1], BINARY_CHUNK))
        file.writelines(array.data for array in arrays)


def _attributes(splats: Splats) -> dict[str, Tensor | np.ndarray]:
    if not len(splats) or splats.sh_degree > 3:
        raise InputError("glTF needs at least one Gaussian, and holds harmonics up to degree 3. Write a .ply")
    opacities = splats.opacities.clamp(0, 1)[:, None]
    # COLOR_0 is a fallback for viewers that can only draw points. glTF's vertex colours are linear.
    srgb = (splats.sh[:, 0] * SH_DC + 0.5).clamp(0, 1)
    linear = torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).clamp(max=1)
    attributes: dict[str, Tensor | np.ndarray] = {
        "POSITION": splats.means,
        "COLOR_0": torch.cat([linear, opacities], dim=1),
        f"{EXTENSION}:ROTATION": normalize(splats.quats, eps=1e-30).roll(-1, 1),
        f"{EXTENSION}:SCALE": splats.scales.abs(),
        f"{EXTENSION}:OPACITY": opacities,
        **dict(zip(harmonic_names(splats.sh_degree), splats.sh.unbind(1), strict=True)),
    }
    for name, values in splats.extras.items():
        if values.dtype.kind in "iu" and (values.astype(np.float32) != values).any():
            raise InputError(f"glTF's floats cannot hold the property {name} exactly. Write a .ply")
        if values.any() or name not in ("nx", "ny", "nz"):  # skip the all-zero normals that trainers write
            attributes[f"_{name}"] = values[:, None]
    return attributes
