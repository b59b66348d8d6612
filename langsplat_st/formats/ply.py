"""Splat PLY as the 3DGS trainer writes it: one vertex per Gaussian, with log scales and logit opacities."""

import io
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyParseError
from torch import Tensor

from langsplat_st.formats import compressed_ply, limits
from langsplat_st.formats.ply_columns import columns, higher_harmonics, numbered
from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError, about

_STANDARD = re.compile(r"[xyz]|opacity|scale_[0-2]|rot_[0-3]|f_dc_[0-2]|f_rest_\d+")
_SPLAT_PROPERTY = re.compile(rb"property\s+\S+\s+(opacity|scale_0|packed_position)\b")
# Header comments that mark antialiased splats. We write the marker that Brush and splat-transform use, and also
# read Postshot's marker and a plain "antialiased 1".
_MIP = "SplatRenderMode: mip"
_ANTIALIASED = re.compile(
    rb"(?im)^comment\s+(SplatRenderMode:\s*mip|postshot\.anti_aliasing=1|antialiased\s+1)\b"
)
_LONGEST_HEADER = 2**20
_LOGIT_LIMIT = 20.0  # in float32, the sigmoid of this value rounds to 1
_LOG_SCALE_LIMIT = 80.0  # exp() of this value is still within float32's range


class _PlainHeader(io.BufferedReader):
    """A reader that replaces non-ASCII header bytes with "?", because plyfile refuses them even in comments."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.header = self.read(_LONGEST_HEADER).partition(b"\nend_header")[0]
        self.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        in_header = size == 1 and self.tell() < len(self.header)
        data = super().read(size)
        return b"?" if in_header and not data.isascii() else data


def read(path: Path) -> Splats:
    with _PlainHeader(path) as file:
        # Reject files that are not splats from the header alone, because a mesh's faces are slow to parse.
        if (
            len(file.header) < file.seek(0, os.SEEK_END)
            and file.header.startswith(b"ply")
            and not _SPLAT_PROPERTY.search(file.header)
        ):
            raise InputError(
                "it has no opacities or scales, so it is a plain point cloud or a mesh, not splats"
            )
        data, antialiased = _parse(file), bool(_ANTIALIASED.search(file.header))
    if "vertex" not in data:
        raise InputError("it has no `vertex` element")
    splats = compressed_ply.unpack(data) if "packed_position" in data["vertex"] else _activate(data["vertex"])
    return replace(splats, antialiased=antialiased)


def read_points(path: Path) -> tuple[Tensor, Tensor]:
    """A plain point cloud's positions [P,3] and colours [P,3] in [0, 1]; grey if it has none."""
    with about(path), _PlainHeader(path) as file:
        data = _parse(file)
        if "vertex" not in data:
            raise InputError("this is not a point cloud with x, y and z")
        vertex = data["vertex"]
        positions = columns(vertex, ["x", "y", "z"])
        if "red" not in vertex:
            return positions, torch.full_like(positions, 0.5)
        return positions, columns(vertex, ["red", "green", "blue"]) / (
            1 if vertex["red"].dtype.kind == "f" else 255
        )


def _parse(file: _PlainHeader) -> PlyData:
    counts = [int(count) for count in re.findall(rb"(?m)^element\s+\S+\s+(\d{1,30})", file.header)]
    if sum(counts) > file.seek(0, os.SEEK_END) * 2:  # an element with no properties takes no room
        raise InputError(limits.CUT_OFF)
    limits.require_count(max(counts, default=0))
    file.seek(0)
    try:
        return PlyData.read(file)
    except PlyElementParseError as error:
        raise InputError(
            f"{limits.CUT_OFF if 'end-of-' in error.message else 'the file is damaged'} ({error})"
        ) from error
    except (PlyParseError, ValueError, OverflowError) as error:
        raise InputError(f"not a PLY file, or its header is cut off or damaged ({error})") from error


def _activate(vertex: PlyElement) -> Splats:
    scales = columns(vertex, numbered("scale", 3 if "scale_2" in vertex else 2)).exp()
    return Splats(
        means=columns(vertex, ["x", "y", "z"]),
        quats=columns(vertex, numbered("rot", 4)),
        scales=torch.nn.functional.pad(scales, (0, 3 - scales.shape[1])),  # 2DGS has no third scale
        opacities=columns(vertex, ["opacity"])[:, 0].sigmoid(),
        sh=torch.cat([columns(vertex, numbered("f_dc", 3))[:, None], higher_harmonics(vertex)], dim=1),
        extras={
            name: values.astype(values.dtype.newbyteorder("="))
            for name in vertex.data.dtype.names
            if not _STANDARD.fullmatch(name) and (values := np.asarray(vertex[name])).dtype != object
        },
    )


def write(splats: Splats, path: Path) -> None:
    rest = splats.sh[:, 1:].mT.flatten(1)
    names = ["x", "y", "z", "nx", "ny", "nz", *numbered("f_dc", 3), *numbered("f_rest", rest.shape[1])]
    names += ["opacity", *numbered("scale", 3), *numbered("rot", 4)]
    parts = [
        splats.means,
        torch.zeros_like(splats.means),
        splats.sh[:, 0],
        rest,
        splats.opacities.clamp(0, 1).logit().clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)[:, None],
        splats.scales.abs().log().clamp(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT),
        splats.quats,
    ]
    table = torch.cat(parts, dim=1).numpy()
    properties = dict(zip(names, table.T, strict=True)) | splats.extras
    rows = np.rec.fromarrays(list(properties.values()), dtype=[(k, v.dtype) for k, v in properties.items()])
    PlyData(
        [PlyElement.describe(rows, "vertex")], byte_order="<", comments=[_MIP] * splats.antialiased
    ).write(str(path))
