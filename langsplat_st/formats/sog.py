"""PlayCanvas's SOG, versions 2 and 3: a meta.json and lossless WebP images, in a zip or in a folder."""

import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from PIL import Image, WebPImagePlugin
from pydantic import BaseModel, Field, FiniteFloat
from torch import Tensor

from langsplat_st.formats import comments, limits
from langsplat_st.formats.neighbours import beside
from langsplat_st.formats.quaternions import from_exponential_map, from_smallest_three
from langsplat_st.formats.sog_extras import ExtraImage
from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import parsed, shaped

MANIFEST = "meta.json"
_LARGEST_MANIFEST = 2**24
_PALETTE_ROW = 64  # entries in a row of the image of centroids
_PALETTE_WIDTHS = (192, 512, 960, 1536)  # at degrees 1 to 4
_LARGEST_PALETTE = 2**23  # pixels
_OPAQUE = 204  # in version 3, whose byte is the opacity's square root, and goes past 1

# Writers leave an unused entry as null.
_Codebook = Annotated[list[float | None], Field(min_length=1, max_length=256)]
_Corner = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class _Means(BaseModel):
    mins: _Corner
    maxs: _Corner
    files: tuple[str, str]


class _Quats(BaseModel):
    files: tuple[str]


class _Coded(_Quats):
    codebook: _Codebook


class _Palette(BaseModel):
    codebook: _Codebook
    files: tuple[str, str]  # the centroids, and each Gaussian's label


class _Manifest(BaseModel):
    count: int = Field(ge=0)
    antialias: bool = False
    model: str = ""
    means: _Means
    quats: _Quats
    scales: _Coded
    sh0: _Coded
    shN: _Palette | None = None
    blind: list[ExtraImage] = []
    comments: tuple[str, ...] = ()


def read(path: Path) -> Splats:
    """Reads a SOG from a zip bundle, a folder, or the meta.json in such a folder."""
    if path.is_dir() or path.name.lower() == MANIFEST:
        manifest = path / MANIFEST if path.is_dir() else path
        return _unpacked(lambda name: (manifest if name == MANIFEST else beside(manifest, name)).read_bytes())
    try:
        with zipfile.ZipFile(path) as bundle:
            limits.require_unpacked(sum(member.file_size for member in bundle.infolist()))
            return _unpacked(partial(_member, bundle))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"the file is cut off or damaged, or is not a SOG bundle ({error})") from error


def _member(bundle: zipfile.ZipFile, name: str) -> bytes:
    """Reads a file from the zip. It may be one folder deep, as it is when someone zips the SOG folder by hand."""
    found = [
        member for member in bundle.infolist() if name in (member.filename, member.filename.partition("/")[2])
    ]
    if not found or found[0].flag_bits & 1 or found[0].header_offset < 0:
        raise InputError(f"it lacks {name}, or has it under a password")
    if name == MANIFEST:
        limits.require_unpacked(found[0].file_size, _LARGEST_MANIFEST)
    return bundle.read(found[0])


def _unpacked(load: Callable[[str], bytes]) -> Splats:
    data = parsed(load(MANIFEST))
    if (version := data.get("version", 1) if isinstance(data, dict) else None) not in (2, 3):
        raise InputError(
            f"it is SOG version {version}, and versions 2 and 3 are supported. splat-transform converts others"
        )
    meta = shaped(_Manifest, data)
    limits.require_count(meta.count)

    def rows(name: str) -> Tensor:
        texels = _texels(load(name), name, most=4 * meta.count + 2**20).flatten(0, 1)
        if len(texels) < meta.count:
            raise InputError(f"its header claims {meta.count:,} Gaussians, but {name} holds {len(texels):,}")
        return texels[: meta.count]

    fine, coarse = (rows(name)[:, :3].float() for name in meta.means.files)
    logs = torch.lerp(
        torch.tensor(meta.means.mins), torch.tensor(meta.means.maxs), (fine + 256 * coarse) / 65535
    )
    quats, colors = rows(*meta.quats.files), rows(*meta.sh0.files)
    sh = [_decoded(colors[:, None, :3], meta.sh0.codebook)]
    if meta.shN:
        name = meta.shN.files[0]
        centroids = _texels(load(name), name, most=_LARGEST_PALETTE)
        places = torch.tensor([1, 2**8, 2**16 if version == 3 else 0])  # a label has two bytes, or three
        labels = rows(meta.shN.files[1])[:, :3].long() @ places
        # The manifest's `bands` is not used, because some writers omit it or set it to zero.
        each = centroids.shape[1] // _PALETTE_ROW
        if centroids.shape[1] not in _PALETTE_WIDTHS or (labels >= _PALETTE_ROW * len(centroids)).any():
            raise InputError(f"{name} is not a palette of harmonics that has all its labels")
        sh.append(_decoded(centroids[..., :3], meta.shN.codebook).view(-1, each, 3)[labels])
    if version == 3:
        quats = from_exponential_map((quats[:, :3].float() - 128) / 127)
        opacities = (colors[:, 3] / _OPAQUE).square().clamp(max=1)
    else:
        quats = from_smallest_three((quats[:, :3] / 255 - 0.5) * math.sqrt(2), quats[:, 3] & 3)
        opacities = colors[:, 3] / 255
    extras = [image.properties(rows(*image.files).numpy()) for image in meta.blind]
    return Splats(
        means=logs.sign() * logs.abs().expm1(),
        quats=quats,
        scales=_decoded(rows(*meta.scales.files)[:, :3], meta.scales.codebook).exp(),
        opacities=opacities,
        sh=torch.cat(sh, dim=1),
        antialiased=meta.antialias or meta.model == "antialiased",
        extras={name: values for found in extras for name, values in found.items()},
        up=comments.declared_up(meta.comments),
        comments=meta.comments,
    )


def _texels(data: bytes, name: str, most: int) -> Tensor:
    """Decodes a WebP image of at most `most` pixels to uint8 [H,W,4]."""
    try:
        # Image.open() is avoided because its pixel limit is meant for photos.
        image: Image.Image = WebPImagePlugin.WebPImageFile(BytesIO(data))
        limits.require_unpacked(4 * image.width * image.height, 4 * most)
        return torch.from_numpy(np.array(image.convert("RGBA")))
    except (OSError, SyntaxError, EOFError) as error:
        raise InputError(f"{name} is cut off or damaged, or is not a WebP image") from error


def _decoded(indices: Tensor, codebook: list[float | None]) -> Tensor:
    entries = [math.nan if value is None else value for value in codebook] + [math.nan] * (
        256 - len(codebook)
    )
    return torch.tensor(entries, dtype=torch.float64).float()[indices.int()].contiguous()
