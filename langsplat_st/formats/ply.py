"""Splat PLY as the 3DGS trainer writes it: one vertex per Gaussian, with log scales and logit opacities."""

import io
import logging
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyParseError
from torch import Tensor

from langsplat_st.formats import comments, compressed_ply, limits
from langsplat_st.formats.ply_activation import Activated, looks_activated
from langsplat_st.formats.ply_columns import columns, harmonics, numbered
from langsplat_st.geometry import Splats
from langsplat_st.geometry.offsets import NO_OFFSET, offset_for
from langsplat_st.geometry.splats import sh_from_rgb
from langsplat_st.support.errors import InputError, about

log = logging.getLogger(__name__)

_STANDARD = re.compile(r"[xyz]|opacity(_linear)?|scale_[0-2]|rot_[0-3]|f_dc_[0-2]|f_rest_\d+|filter_3D")
_SPLAT_PROPERTY = re.compile(rb"property\s+\S+\s+(?:scalar_)?(opacity|scale_0|packed_position)\b")
# Header comments that mark antialiased splats. We write the marker that Brush and splat-transform use, and also
# read Postshot's marker and a plain "antialiased 1".
_MIP = "SplatRenderMode: mip"
_ANTIALIASED = re.compile(
    rb"(?im)^comment\s+(SplatRenderMode:\s*mip|postshot\.anti_aliasing=1|antialiased\s+1)\b"
)
_NOT_ACTIVATED = "activated 0"  # a comment: the values are logarithms and logits, whatever they look like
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
        data, header = _parse(file), file.header
    if "vertex" not in data:
        raise InputError("it has no `vertex` element")
    is_compressed = "packed_position" in data["vertex"]
    lines = [
        line for line in header.splitlines() if line.startswith(b"comment ") and not _ANTIALIASED.match(line)
    ]
    texts = tuple(line.removeprefix(b"comment ").decode(errors="replace").strip() for line in lines)
    if is_compressed:
        splats = compressed_ply.unpack(data)
    else:
        splats = _activate(_with_standard_names(data["vertex"]), path, is_standard=_NOT_ACTIVATED in texts)
    others = [
        e
        for e in data.elements
        if e.name not in (("vertex", "chunk", "sh") if is_compressed else ("vertex",))
    ]
    return replace(
        splats,
        antialiased=splats.antialiased or bool(_ANTIALIASED.search(header)),
        up=comments.declared_up(texts),
        comments=tuple(text for text in texts if text != _NOT_ACTIVATED),
        elements={element.name: found for element in others if (found := _scalar_properties(element))},
    )


def read_points(path: Path) -> tuple[Tensor, Tensor]:
    """A plain point cloud's positions [P,3] and colours [P,3] in [0, 1]; grey if it has none."""
    with about(path), _PlainHeader(path) as file:
        data = _parse(file)
        if "vertex" not in data:
            raise InputError("this is not a point cloud with x, y and z")
        vertex = data["vertex"]
        positions = columns(vertex, ["x", "y", "z"], np.float64)
        return positions, _colors(vertex) if "red" in vertex else torch.full((len(positions), 3), 0.5)


def _colors(vertex: PlyElement) -> Tensor:
    colors, kind = columns(vertex, ["red", "green", "blue"]), vertex["red"].dtype
    return colors / (1 if kind.kind == "f" else 65535 if kind.itemsize == 2 and colors.max() > 255 else 255)


def _with_standard_names(vertex: PlyElement) -> PlyElement:
    """CloudCompare puts "scalar_" before the name of every property that it does not know."""
    if "scale_0" in vertex or "scalar_scale_0" not in vertex:
        return vertex
    columns = {name.removeprefix("scalar_"): values for name, values in _scalar_properties(vertex).items()}
    return _element("vertex", columns)


def _scalar_properties(element: PlyElement, skipped: re.Pattern[str] | None = None) -> dict[str, np.ndarray]:
    """Copies of the properties that are not lists, in this machine's byte order."""
    return {
        name: values.astype(values.dtype.newbyteorder("="))
        for name in element.data.dtype.names or ()
        if not (skipped and skipped.fullmatch(name)) and (values := np.asarray(element[name])).dtype != object
    }


def _element(name: str, properties: dict[str, np.ndarray]) -> PlyElement:
    dtype = [(key, values.dtype) for key, values in properties.items()]
    return PlyElement.describe(np.rec.fromarrays(list(properties.values()), dtype=dtype), name)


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


def _activate(vertex: PlyElement, path: Path, is_standard: bool) -> Splats:
    means = columns(vertex, ["x", "y", "z"], np.float64)
    scales = columns(vertex, numbered("scale", 3 if "scale_2" in vertex else 2))
    is_linear = "opacity_linear" in vertex  # splat-transform's: the opacity itself, which may exceed 1
    opacities = columns(vertex, ["opacity_linear" if is_linear else "opacity"])[:, 0]
    found = Activated() if is_standard or is_linear else looks_activated(means, scales, opacities)
    if any(found):
        log.warning(
            "%s: its %s seem to be stored as they are drawn, so they are read that way. If they are the usual "
            'logarithms and logits, add the line "comment %s" to its header.',
            path,
            " and ".join(name for name, is_so in found._asdict().items() if is_so),
            _NOT_ACTIVATED,
        )
    scales = torch.nn.functional.pad(
        scales if found.scales else scales.exp(), (0, 3 - scales.shape[1])
    )  # 2DGS is flat
    opacities = opacities.clamp(0, 1) if is_linear or found.opacities else opacities.sigmoid()
    if is_mip := "filter_3D" in vertex:
        # Mip-Splatting widens each Gaussian by this filter when it draws it, and dims it to keep its total.
        widened = torch.hypot(scales, columns(vertex, ["filter_3D"]))
        scales, opacities = widened, opacities * (scales / widened).nan_to_num(1).prod(1)
    offset = offset_for(means) if vertex["x"].dtype.itemsize == 8 else NO_OFFSET
    has_only_rgb = "f_dc_0" not in vertex and "red" in vertex  # nerfstudio can export this way
    dc = sh_from_rgb(_colors(vertex))[:, 0] if has_only_rgb else columns(vertex, numbered("f_dc", 3))
    return Splats(
        means=means.sub_(means.new_tensor(offset)).float(),
        quats=columns(vertex, numbered("rot", 4)),
        scales=scales,
        opacities=opacities,
        sh=harmonics(dc, vertex),
        extras=_scalar_properties(vertex, skipped=_STANDARD),
        antialiased=is_mip,
        offset=offset,
    )


def write(splats: Splats, path: Path) -> None:
    rest = splats.sh[:, 1:].mT.flatten(1)
    names = ["x", "y", "z", "nx", "ny", "nz", *numbered("f_dc", 3), *numbered("f_rest", rest.shape[1])]
    names += ["opacity", *numbered("scale", 3), *numbered("rot", 4)]
    logits = splats.opacities.clamp(0, 1).logit().clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)
    log_scales = splats.scales.abs().log().clamp(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
    parts = [
        splats.means,
        torch.zeros(3).expand_as(splats.means),
        splats.sh[:, 0],
        rest,
        logits[:, None],
        log_scales,
        splats.quats,
    ]
    columns = [column for part in parts for column in part.numpy().T]
    positions = dict(zip("xyz", splats.in_file_coordinates(splats.means).numpy().T, strict=True))
    vertex = _element("vertex", dict(zip(names, columns, strict=True)) | positions | splats.extras)
    others = [_element(name, properties) for name, properties in splats.elements.items()]
    # A PLY header must be ASCII, with each comment on one line.
    lines = [
        " ".join(text.encode("ascii", "backslashreplace").decode().splitlines())
        for text in comments.agreeing_with(splats.up, splats.comments)
    ]
    lines += [_MIP] * splats.antialiased + [_NOT_ACTIVATED] * any(
        looks_activated(splats.means, log_scales, logits)
    )
    PlyData([vertex, *others], byte_order="<", comments=lines).write(str(path))
