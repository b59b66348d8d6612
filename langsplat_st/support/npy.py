"""Arrays of numbers in NumPy's .npy format."""

from pathlib import Path

import numpy as np

from langsplat_st.support.errors import InputError
from langsplat_st.support.safe_writes import writing


def read_npy(path: Path, *shapes: tuple[int | str, ...]) -> np.ndarray:
    """Memory-maps a numeric array that has one of `shapes`, in which a letter is any length. Never unpickles."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path}: this is not a whole .npy array of numbers ({error}).") from error
    fits = any(
        array.ndim == len(shape)
        and all(isinstance(a, str) or a == b for a, b in zip(shape, array.shape, strict=True))
        for shape in shapes
    )
    if not fits or array.dtype.kind not in "fiu":
        wanted = "] or [".join(", ".join(map(str, shape)) for shape in shapes)
        raise InputError(
            f"{path}: expected numbers of shape [{wanted}], but it is {array.dtype} {list(array.shape)}."
        )
    return array


def write_npy(path: Path, array: np.ndarray, overwrite: bool) -> None:
    """Writes an array atomically. Avoids np.save, whose error message does not say when the disk is full."""
    array = np.ascontiguousarray(array)
    with writing(path, overwrite) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
