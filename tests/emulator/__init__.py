"""Runs the CUDA kernels' own source on a CPU. device.h says how."""

import ctypes
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from langsplat_st.raster.cuda.compiler import KERNELS
from langsplat_st.raster.cuda.launching import THREADS, ArgumentBuffer

NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
ON_GPU = pytest.param("cuda", marks=NEEDS_GPU)

STREAM = 0x57  # the only one that driver.h accepts
_NAME = "libcuda.so.1"
_FLAGS = (
    *(
        "-std=c++17",
        "-O2",
        "-shared",
        f"-Wl,-soname,{_NAME}" if sys.platform == "linux" else "-w",
        "-fPIC",
        "-fno-strict-aliasing",
        "-fvisibility-inlines-hidden",
    ),
    "-U_FORTIFY_SOURCE",  # it takes a jump to another fibre's stack for an attack
    # A CPU forgives these, and a GPU does not.
    *("-fsanitize=alignment,bounds,shift-exponent", "-fsanitize-undefined-trap-on-error"),
)


class Emulator:
    def __init__(self, folder, kernels=KERNELS):
        """Builds it in `folder`, under the name of the driver that it can stand in for."""
        self.path = Path(folder) / _NAME
        source = Path(__file__).with_name("kernels.cpp")
        subprocess.run(["c++", *_FLAGS, f"-I{kernels}", source, "-o", self.path], check=True)
        self.library = library = ctypes.PyDLL(str(self.path))  # keeps the GIL, so launches take turns
        library.signature.restype = library.launch.restype = ctypes.c_char_p
        library.take_alpha_count.restype = library.take_byte_count.restype = ctypes.c_longlong
        self.launched, self._arguments = Counter(), ArgumentBuffer()

    def restart(self, seed=0):
        """The seed fixes the order in which blocks, warps and lanes run."""
        self.library.seed_schedule(seed)
        self.take_alpha_count(), self.take_byte_count()
        self.launched.clear()

    def take_alpha_count(self):
        """How many alphas have been evaluated since the last call."""
        return self.library.take_alpha_count()

    def take_byte_count(self):
        """How many bytes tiles have read, to find their Gaussians, since the last call."""
        return self.library.take_byte_count()

    def launch(self, kernel, x, y, arguments):
        kinds = "".join(
            "f" if isinstance(a, float) else "i" if isinstance(a, int) else "p" for a in arguments
        )
        assert kinds.encode() == self.library.signature(kernel.encode()), kernel
        assert all(a.is_contiguous() for a in arguments if torch.is_tensor(a)), kernel
        pointers = ctypes.c_void_p(self._arguments.fill(kernel, arguments))
        error = self.library.launch(kernel.encode(), x, y, THREADS, pointers)
        assert error is None, f"{kernel}: {error.decode()}"
        self.launched[kernel] += 1
