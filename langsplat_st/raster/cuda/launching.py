"""Types and argument packing for kernel launches. Nothing here uses CUDA, so tests can launch on an emulator."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

THREADS = 256  # per block: kThreads in kernels/cuda/threads.h

Argument = Tensor | int | float | None
"""A kernel receives these as a pointer, a non-negative 64-bit integer, a float and a null pointer, respectively."""

Launch = Callable[[str, int, int, Sequence[Argument]], None]
"""Called as (name, blocks in x, blocks in y, arguments) to start a kernel. The name is "file.kernel"."""

_MOST_ARGUMENTS = 24
_TYPES = (torch.float32, torch.int32, torch.bool)


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def as_words(values: Tensor) -> Tensor:
    """An int64 tensor, for the few parameters that take one. A launch refuses any other, as a likely mistake."""
    assert values.dtype is torch.int64
    return values.view(-1).view(torch.int32)


class ArgumentBuffer(threading.local):
    """Packs arguments in the layout that cuLaunchKernel takes. Each thread reuses a buffer of its own."""

    def __init__(self) -> None:
        self._slots = (ctypes.c_uint64 * _MOST_ARGUMENTS)()
        first = ctypes.addressof(self._slots)
        self._pointers = (ctypes.c_void_p * _MOST_ARGUMENTS)(*range(first, first + 8 * _MOST_ARGUMENTS, 8))
        self._layouts: dict[str, tuple[struct.Struct, list[int]]] = {}

    def fill(self, kernel: str, arguments: Sequence[Argument]) -> int:
        """Returns the address of a `void**`, which is valid until this thread's next call."""
        if kernel not in self._layouts:
            codes = ("f4x" if isinstance(argument, float) else "Q" for argument in arguments)
            places = [i for i, argument in enumerate(arguments) if not isinstance(argument, int | float)]
            self._layouts[kernel] = struct.Struct("=" + "".join(codes)), places
        layout, places_of_pointers = self._layouts[kernel]
        values: list[Any] = list(arguments)
        for i in places_of_pointers:
            tensor = values[i]
            if tensor is not None and not (tensor.dtype in _TYPES and tensor.is_contiguous()):
                raise TypeError(
                    f"{kernel} would misread argument {i}: {tensor.dtype}, with strides {tensor.stride()}."
                )
            values[i] = 0 if tensor is None else tensor.data_ptr()
        layout.pack_into(self._slots, 0, *values)
        return ctypes.addressof(self._pointers)
