"""Named arrays on disk, as safetensors, or compressed in a file whose name ends in .npz."""

import hashlib
import zlib
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from langsplat_st.support.errors import InputError
from langsplat_st.support.safe_writes import replacing


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """Returns the SHA-256 hex digest of the arrays' names, dtypes, shapes and values."""
    sha = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        sha.update(f"{name} {array.dtype.str} {list(array.shape)}\n".encode())
        sha.update(np.ascontiguousarray(array).data)
    return sha.hexdigest()


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes the arrays atomically. Other threads can run during the write, and the arrays are not copied."""
    with replacing(path) as partial:
        if path.suffix == ".npz":
            with partial.open("wb") as file:
                np.savez_compressed(file, **cast(dict[str, Any], arrays))
            return
        try:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, partial)
        except SafetensorError as error:
            raise OSError(str(error).partition(" at path")[0]) from error
        # safetensors creates files that only their owner can read, so copy the folder's permissions.
        partial.chmod(partial.parent.stat().st_mode & 0o666)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix != ".npz":
            return load_file(path)
        return dict(NpzFile(BytesIO(path.read_bytes())))
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file.") from error
    except (SafetensorError, BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path}: the file is cut off or damaged ({error}).") from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
