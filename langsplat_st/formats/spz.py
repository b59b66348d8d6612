"""Niantic's SPZ: versions 2 and 3 are one gzip stream, and version 4 is a Zstandard stream for each attribute."""

import gzip
import math
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import torch
import zstandard
from torch import Tensor

from langsplat_st.formats import frames, limits
from langsplat_st.formats.quaternions import from_smallest_three, packed_smallest_three
from langsplat_st.geometry import Splats
from langsplat_st.geometry.offsets import NO_OFFSET
from langsplat_st.support.errors import InputError

_MAGIC, _GZIP = b"NGSP", b"\x1f\x8b"
_HEADER = struct.Struct("<4sIIBBBB")
_EXTENSION = struct.Struct("<III")  # its type, its length and its first value
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2  # bits of the header's flags
_FRAME_EXTENSION = 0xADBE0003  # its value is an index into _FRAMES, from 1
_FRAMES = [
    "LDB",
    "RDB",
    "LUB",
    "RUB",
    "LDF",
    "RDF",
    "LUF",
    "RUF",
    "LFD",
    "RFD",
    "LFU",
    "RFU",
    "LBD",
    "RBD",
    "LBU",
    "RBU",
]
USUAL_FRAME = "RUB"  # the specification's. Some writers use PLY's frame, RDF, without saying so.
_COLOR_SCALE = 0.15
_USUAL_SCALES = (
    2e-4,
    100,
)  # a byte holds a scale from 4.5e-5 to 380, and a scene's spread around the usual one
_MOST_TRAILING = 2**20  # bytes of extensions after the attributes


class _Header(NamedTuple):
    magic: bytes
    version: int
    gaussians: int
    degree: int
    fraction_bits: int
    flags: int
    streams: int

    @property
    def widths(self) -> list[int]:
        """Bytes per Gaussian for each of position, opacity, colour, scale, rotation and harmonics."""
        return [9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * ((self.degree + 1) ** 2 - 1)]


def read(path: Path, frame: str | None = None) -> Splats:
    """`frame` overrides the coordinate frame that the file declares, or the usual one if it declares none."""
    try:
        with path.open("rb") as file:
            stream = cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == _GZIP else file
            header = _checked(stream.read(_HEADER.size))
            parts, extensions = (_read_streams if header.version == 4 else _read_plain)(stream, header)
    except (EOFError, struct.error) as error:
        raise InputError(limits.CUT_OFF) from error
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"the file is damaged ({error})") from error
    position, opacity, color, scale, rotation, higher = (
        torch.from_numpy(np.frombuffer(part, np.uint8).reshape(header.gaussians, width).copy())
        for width in header.widths
        for part in [parts.pop(0)]
    )
    low, middle, high = position.unflatten(1, (3, 3)).unbind(2)
    fixed = low.int() | middle.int() << 8 | high.to(torch.int8).int() << 16
    sh = torch.empty(header.gaussians, (header.degree + 1) ** 2, 3, dtype=torch.float32)
    sh[:, 0] = (color / 255 - 0.5) / _COLOR_SCALE
    sh[:, 1:].copy_(higher.view_as(sh[:, 1:])).sub_(128).div_(128)
    splats = Splats(
        means=fixed * 0.5**header.fraction_bits,
        quats=_quaternions(rotation).roll(1, 1),
        scales=(scale / 16 - 10).exp(),
        opacities=opacity[:, 0] / 255,
        sh=sh,
        antialiased=bool(header.flags & _ANTIALIASED),
    )
    declared = _declared_frame(extensions) if header.flags & _HAS_EXTENSIONS else None
    return frames.transformed(splats, frames.from_frame(frame or declared or USUAL_FRAME), in_place=True)


def write(splats: Splats, path: Path, frame: str = USUAL_FRAME) -> None:
    """Writes version 3, which more viewers read than version 4. Any frame but the usual one is declared in the file."""
    if splats.sh_degree > 3:
        raise InputError("SPZ holds harmonics up to degree 3. Write a .ply")
    matrix, frame = frames.from_frame(frame).T, frame.strip().upper()
    if frame not in _FRAMES:
        raise InputError(f"SPZ can declare only the frames {', '.join(_FRAMES)}; not {frame}")
    extensions = (
        b"" if frame == USUAL_FRAME else _EXTENSION.pack(_FRAME_EXTENSION, 4, _FRAMES.index(frame) + 1)
    )
    turned = frames.transformed(replace(splats, offset=NO_OFFSET), matrix)
    means = turned.means.double() + matrix[:3, :3] @ matrix.new_tensor(splats.offset)
    # A position is a 24-bit integer, times a power of two that the whole file shares.
    reach = float(means.abs().max()) if len(means) else 0.0
    bits = min(23, math.floor(math.log2((2**23 - 1) / max(reach, 1e-9))))
    sizes = splats.scales[splats.opacities > 0].amax(1)
    usual = float(sizes.median()) if len(sizes) else 1.0
    if bits < 0 or 0.5**bits > usual / 4:
        raise InputError(
            "these splats reach too far from the origin for SPZ's 24-bit positions. Write a .ply"
        )
    if not _USUAL_SCALES[0] < usual < _USUAL_SCALES[1]:
        raise InputError(f"SPZ cannot hold Gaussians whose usual size is {usual:.1g} units. Write a .ply")
    fixed = (means * 2**bits).round().int().contiguous()
    parts = (
        fixed.numpy().view(np.uint8).reshape(-1, 3, 4)[..., :3],
        _bytes(255 * turned.opacities),
        _bytes(255 * (0.5 + _COLOR_SCALE * turned.sh[:, 0])),
        _bytes(16 * (turned.scales.abs().log() + 10)),
        packed_smallest_three(turned.quats.roll(-1, 1)).numpy(),
        _bytes(128 * turned.sh[:, 1:] + 128),
    )
    with path.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as stream:
        flags = _ANTIALIASED * splats.antialiased | _HAS_EXTENSIONS * bool(extensions)
        stream.write(_HEADER.pack(_MAGIC, 3, len(splats), splats.sh_degree, bits, flags, 0))
        for part in parts:
            stream.write(part.tobytes())
        stream.write(extensions)


def _bytes(values: Tensor) -> np.ndarray:
    return values.round_().clamp_(0, 255).to(torch.uint8).numpy()


def _declared_frame(extensions: bytes) -> str | None:
    """Each extension is its type, its length and its contents."""
    at = 0
    while at + _EXTENSION.size <= len(extensions):
        kind, length, value = _EXTENSION.unpack_from(extensions, at)
        if kind == _FRAME_EXTENSION and 1 <= value <= len(_FRAMES):
            return _FRAMES[value - 1]
        at += 8 + length
    return None


def _checked(data: bytes) -> _Header:
    if not data.startswith(_MAGIC[: len(data)]):
        raise InputError("this is not an SPZ file")
    header = _Header(*_HEADER.unpack(data))
    if header.version not in (2, 3, 4):
        raise InputError(f"it is SPZ version {header.version}, and versions 2 to 4 are supported")
    if header.degree > 4:
        raise InputError(f"it has harmonics of degree {header.degree}, and 4 is the most")
    limits.require_count(header.gaussians)
    limits.require_unpacked(header.gaussians * sum(header.widths))
    return header


def _read_plain(stream: BinaryIO, header: _Header) -> tuple[list[bytes], bytes]:
    """The attributes and the extensions of versions 2 and 3."""
    parts = [
        _whole(stream.read(header.gaussians * width), header.gaussians * width) for width in header.widths
    ]
    extensions = stream.read(_MOST_TRAILING)  # reaching the end makes gzip check its CRC
    if len(extensions) == _MOST_TRAILING:
        raise InputError("it unpacks to far more than its header lists, which is past the limit")
    return parts, extensions


def _read_streams(file: BinaryIO, header: _Header) -> tuple[list[bytes], bytes]:
    """The attributes and the extensions of version 4, whose extensions come before its table of streams."""
    (table_at,) = struct.unpack("<I12x", file.read(16))
    extensions = file.read(max(0, min(table_at - file.tell(), _MOST_TRAILING)))
    file.seek(table_at)
    table = [struct.unpack("<QQ", file.read(16)) for _ in range(header.streams)]
    sizes, packed = [header.gaussians * width for width in header.widths], memoryview(file.read())
    if [size for _, size in table if size] != [size for size in sizes if size]:
        raise InputError(
            f"its header claims {header.gaussians:,} Gaussians, which is not what its streams hold"
        )
    parts = []
    for length, size in table:
        if length > len(packed):
            raise InputError(limits.CUT_OFF)
        if size:
            parts.append(_whole(zstandard.ZstdDecompressor().stream_reader(packed[:length]).read(size), size))
        packed = packed[length:]
    return parts + [b""] * (len(sizes) - len(parts)), extensions


def _whole(part: bytes, size: int) -> bytes:
    if len(part) < size:
        raise InputError(limits.CUT_OFF)
    return part


def _quaternions(rows: Tensor) -> Tensor:
    """Decodes quaternions [N,4] in xyzw order.

    Version 2 omits w. Later versions omit the largest component, and store each of the others as a sign and nine bits.
    """
    if rows.shape[1] == 3:
        return from_smallest_three(rows / 127.5 - 1, torch.full((len(rows),), 3))
    words = rows.contiguous().view(torch.int32) if len(rows) else torch.zeros(0, 1, dtype=torch.int32)
    fields = words >> torch.tensor([20, 10, 0])
    return from_smallest_three(
        (fields & 511) / 511 * math.sqrt(0.5) * (1 - (fields >> 8 & 2)), words[:, 0] >> 30 & 3
    )
