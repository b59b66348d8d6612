"""Loads the kernels onto a GPU, and launches them on torch's streams."""

import threading
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch

from langsplat_st.raster.cuda import compiler
from langsplat_st.raster.cuda.compiler import checked
from langsplat_st.raster.cuda.launching import THREADS, Argument, ArgumentBuffer, Launch
from langsplat_st.support import devices


def launcher(index: int) -> Launch:
    """A function that launches kernels on torch's current stream on GPU `index`."""
    return _gpu(index).launcher(torch.cuda.current_stream(index).cuda_stream)


class _Gpu:
    """One GPU's kernels. Each .cu file is loaded when one of its kernels is first launched."""

    def __init__(self, index: int) -> None:
        devices.require_usable(index)
        self._target = compiler.target(devices.architecture_of(index))
        self._driver = import_module("cuda.bindings.driver")
        checked(self._driver.cuInit(0))
        self._context = checked(
            self._driver.cuDevicePrimaryCtxRetain(checked(self._driver.cuDeviceGet(index)))
        )
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, Any] = {}
        self._arguments, self._loading = ArgumentBuffer(), threading.Lock()

    def launcher(self, stream: int) -> Launch:
        return partial(self._launch, self._driver.CUstream(stream))

    def _launch(self, stream: Any, kernel: str, x: int, y: int, arguments: Sequence[Argument]) -> None:
        driver = self._driver
        # torch uses the same context, but need not have made it current on this thread.
        checked(driver.cuCtxPushCurrent(self._context))
        try:
            function = self._functions.get(kernel)
            if function is None:
                function = self._functions[kernel] = self._load(kernel)
            pointers = self._arguments.fill(kernel, arguments)
            checked(driver.cuLaunchKernel(function, x, y, 1, THREADS, 1, 1, 0, stream, pointers, 0))
        finally:
            driver.cuCtxPopCurrent()

    def _load(self, kernel: str) -> Any:
        file, _, name = kernel.partition(".")
        with self._loading:
            if file not in self._modules:
                code = compiler.code_of(file, self._target)
                self._modules[file] = checked(self._driver.cuModuleLoadData(code))
        return checked(self._driver.cuModuleGetFunction(self._modules[file], name.encode()))


_gpu = cache(_Gpu)
