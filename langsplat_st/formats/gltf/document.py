"""Parses the glTF container: its JSON, and its accessors as arrays."""

import base64
import binascii
import mmap
import re
import struct
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from langsplat_st.formats import limits
from langsplat_st.formats.neighbours import beside
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import parsed, shaped

EXTENSION = "KHR_gaussian_splatting"
MAGIC, JSON_CHUNK, BINARY_CHUNK = b"glTF", b"JSON", b"BIN\0"
FLOAT = 5126
_BASE64 = re.compile(rb'"data:[^",]{0,100};base64,([A-Za-z0-9+/=\\]+)"')
TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", FLOAT: "<f4"}


def harmonic_names(degree: int) -> list[str]:
    return [f"{EXTENSION}:SH_DEGREE_{n}_COEF_{m}" for n in range(degree + 1) for m in range(2 * n + 1)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    extensions: dict[str, dict[str, Any]] = {}


class Primitive(_Part):
    attributes: dict[str, NonNegativeInt]
    extras: Any = None


class _Mesh(_Part):
    primitives: list[Primitive]


class Node(_Part):
    mesh: NonNegativeInt | None = None
    children: list[NonNegativeInt] = []
    matrix: Annotated[list[float], Field(min_length=16, max_length=16)] | None = None  # column-major
    translation: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float, float] = (0, 0, 0, 1)  # xyzw
    scale: tuple[float, float, float] = (1, 1, 1)


class _Scene(_Part):
    nodes: list[NonNegativeInt] = []


class _Accessor(_Part):
    bufferView: NonNegativeInt | None = None
    byteOffset: NonNegativeInt = 0
    componentType: Literal[5120, 5121, 5122, 5123, 5125, 5126]
    normalized: bool = False
    count: NonNegativeInt
    type: str
    sparse: Any = None


class _View(_Part):
    buffer: NonNegativeInt
    byteOffset: NonNegativeInt = 0
    byteLength: NonNegativeInt
    byteStride: int | None = Field(None, ge=1, le=252)


class _Buffer(_Part):
    uri: str | None = None


class _Root(_Part):
    asset: dict[str, Any]
    extensionsRequired: list[str] = []
    scene: NonNegativeInt = 0
    scenes: list[_Scene] = []
    nodes: list[Node] = []
    meshes: list[_Mesh] = []
    accessors: list[_Accessor] = []
    bufferViews: list[_View] = []
    buffers: list[_Buffer] = []


class Document:
    """A parsed .glb or .gltf file. Any out-of-range index in the file raises IndexError when it is followed."""

    def __init__(self, path: Path) -> None:
        self.path, self._buffers = path, dict[int, memoryview]()
        with path.open("rb") as file:
            is_binary = path.suffix.lower() == ".glb" or file.peek(4)[:4] == MAGIC
            chunks = _chunks(memoryview(file.read())) if is_binary else {}
            text, self._embedded = (
                (bytes(chunks.get(JSON_CHUNK, b"")), []) if is_binary else _without_data(file)
            )
        self._binary = chunks.get(BINARY_CHUNK, memoryview(b""))
        self.root = shaped(_Root, parsed(text))

    def array(self, index: int, *widths: int) -> np.ndarray:
        """Returns accessor `index` as float32 [count,width]. Its width must be one of `widths`."""
        accessor = self.root.accessors[index]
        width = next((width for width in widths if TYPES[width] == accessor.type), None)
        if width is None or accessor.bufferView is None or accessor.sparse:
            raise InputError(
                f"accessor {index} must be a plain {TYPES[widths[0]]}: neither sparse nor compressed"
            )
        limits.require_count(accessor.count)
        view, kind = self.root.bufferViews[accessor.bufferView], np.dtype(_COMPONENTS[accessor.componentType])
        data = self._buffer(view.buffer)[view.byteOffset : view.byteOffset + view.byteLength][
            accessor.byteOffset :
        ]
        stride = view.byteStride or width * kind.itemsize
        if accessor.count and (accessor.count - 1) * stride + width * kind.itemsize > len(data):
            raise InputError(limits.CUT_OFF)
        values = np.ndarray((accessor.count, width), kind, data, strides=(stride, kind.itemsize)).astype(
            np.float32
        )
        return (
            np.maximum(values / np.iinfo(kind).max, -1)
            if accessor.normalized and kind.kind != "f"
            else values
        )

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            self._buffers[index] = self._loaded(index)
        return self._buffers[index]

    def _loaded(self, index: int) -> memoryview:
        uri = self.root.buffers[index].uri
        if uri is None:
            return self._binary
        if not uri.startswith("data:"):
            return memoryview(beside(self.path, unquote(uri)).read_bytes())
        try:
            data = uri.partition(",")[2]
            if data.startswith("#") and data[1:].isdecimal():
                return _decoded(self.path, *self._embedded[int(data[1:])])
            return memoryview(base64.b64decode(data.encode()))
        except binascii.Error as error:
            raise InputError(f"buffer {index} is cut off or damaged") from error


def _without_data(file: BinaryIO) -> tuple[bytes, list[tuple[int, int]]]:
    """A .gltf's JSON with "#0", "#1" and so on in place of its base64 data, and where that data lies in the file.

    Parsing the data as part of the JSON would hold several copies of it in memory.
    """
    pieces, spans, at = [], list[tuple[int, int]](), 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        for match in _BASE64.finditer(text):
            pieces += [text[at : match.start(1)], b"#%d" % len(spans)]
            spans.append(match.span(1))
            at = match.end(1)
        return b"".join([*pieces, text[at:]]), spans


def _decoded(path: Path, start: int, end: int) -> memoryview:
    data, rest = bytearray(), b""
    with path.open("rb") as file:
        file.seek(start)
        while piece := file.read(min(2**22, end - file.tell())):
            text = rest + piece.replace(b"\\", b"")  # JSON may escape a slash
            whole = len(text) // 4 * 4
            data += base64.b64decode(text[:whole])
            rest = text[whole:]
    data += base64.b64decode(rest)
    return memoryview(data)


def _chunks(data: memoryview) -> dict[bytes, memoryview]:
    if not MAGIC.startswith(data[:4]):
        raise InputError("this is not a glTF file")
    if len(data) < 20 or struct.unpack_from("<I", data, 8)[0] > len(data):
        raise InputError(limits.CUT_OFF)
    if (version := struct.unpack_from("<I", data, 4)[0]) != 2:
        raise InputError(f"it is glTF version {version}, and version 2 is supported")
    chunks, data = {}, data[12:]
    for _ in range(2):  # only the JSON and binary chunks are read; later chunks belong to other programs
        if len(data) >= 8:
            length, kind = struct.unpack_from("<I4s", data)
            chunks[kind], data = data[8 : 8 + length], data[8 + length :]
    return chunks
