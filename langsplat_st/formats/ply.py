"""Splat PLY as the 3DGS trainer writes it: one vertex a Gaussian, stored before activation."""

import re
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyParseError
from torch import Tensor

from langsplat_st.errors import InputError
from langsplat_st.formats import compressed_ply
from langsplat_st.formats.ply_columns import columns, higher_harmonics, numbered
from langsplat_st.geometry import Splats

_STANDARD = re.compile(r"[xyz]|opacity|scale_[0-2]|rot_[0-3]|f_dc_[0-2]|f_rest_\d+")
_LOGIT_LIMIT = 20.0  # float32 cannot tell its sigmoid from 1
_LOG_SCALE_LIMIT = 80.0  # within float32's range


def read(path: Path) -> Splats:
    data = _parse(path)
    try:
        if "vertex" not in data:
            raise InputError("it has no `vertex` element")
        return (
            compressed_ply.unpack(data) if "packed_position" in data["vertex"] else _activate(data["vertex"])
        )
    except InputError as error:
        raise InputError(f"{path}: not a Gaussian splat PLY: {error}.") from error


def read_points(path: Path) -> tuple[Tensor, Tensor]:
    """A plain point cloud's positions [P,3] and colours [P,3] in [0, 1]; grey if it has none."""
    data = _parse(path)
    try:
        vertex = data["vertex"]
        positions = columns(vertex, ["x", "y", "z"])
        if "red" not in vertex:
            return positions, torch.full_like(positions, 0.5)
        return positions, columns(vertex, ["red", "green", "blue"]) / (
            1 if vertex["red"].dtype.kind == "f" else 255
        )
    except (KeyError, InputError) as error:
        raise InputError(f"{path}: this is not a point cloud with x, y and z.") from error


def _parse(path: Path) -> PlyData:
    try:
        return PlyData.read(str(path))
    except PlyElementParseError as error:
        cut_off = "end-of-" in error.message
        cause = (
            "the file is cut off: it holds less than its header lists" if cut_off else "the file is damaged"
        )
        raise InputError(f"{path}: {cause} ({error}).") from error
    except (PlyParseError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a PLY file, or its header is cut off or damaged ({error}).") from error
    except MemoryError as error:
        raise InputError(f"{path}: its header lists more rows than fit in memory.") from error


def _activate(vertex: PlyElement) -> Splats:
    if "opacity" not in vertex and "scale_0" not in vertex:
        raise InputError("it has no opacities or scales, so it is a plain point cloud or a mesh")
    return Splats(
        means=columns(vertex, ["x", "y", "z"]),
        quats=columns(vertex, numbered("rot", 4)),
        scales=columns(vertex, numbered("scale", 3)).exp(),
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
        splats.opacities.logit().clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)[:, None],
        splats.scales.log().clamp(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT),
        splats.quats,
    ]
    table = torch.cat(parts, dim=1).detach().cpu().float().numpy()
    properties = dict(zip(names, table.T, strict=True)) | splats.extras
    rows = np.rec.fromarrays(list(properties.values()), dtype=[(k, v.dtype) for k, v in properties.items()])
    PlyData([PlyElement.describe(rows, "vertex")], byte_order="<").write(str(path))
