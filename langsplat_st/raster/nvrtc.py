"""Compiles the CUDA kernels at first use and launches them on torch's stream. Needs no nvcc."""

import ctypes
from collections.abc import Sequence
from functools import cache
from importlib import import_module, resources
from types import ModuleType
from typing import Any, NamedTuple

import torch

from langsplat_st.errors import SetupError
from langsplat_st.raster.cuda import Launcher, Parameter

BLOCK_THREADS = 256  # a multiple of the warp size, which the scatter relies on
_BLOCKS_PER_MULTIPROCESSOR = 32
_HEADERS = (
    *("cuda/scalar.h", "cuda/schedule.h", "cuda/backward.cu"),
    *("depths.h", "fragment.h", "gradients.h", "harmonics.h", "projection.h", "random.h"),
)


def _bindings() -> tuple[ModuleType, ModuleType]:
    """For NVRTC and for the driver."""
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()  # loads the library, which bindings of another major version do not find
        return nvrtc, import_module("cuda.bindings.driver")
    except (ImportError, RuntimeError) as error:
        major = (torch.version.cuda or "12").split(".")[0]
        raise SetupError(
            f"Stochastic rendering on CUDA needs NVRTC's bindings: pip install 'cuda-bindings=={major}.*'"
        ) from error


def _value(result: tuple[Any, ...]) -> Any:
    """Every binding returns a status, and after it the value, if there is one."""
    if result[0] != 0:
        raise SetupError(f"CUDA reported {result[0].name}.")
    return result[-1]


def _source(name: str) -> bytes:
    return (resources.files("langsplat_st.raster") / "kernels" / name).read_bytes()


class Compiled(NamedTuple):
    cubin: bytes
    log: str  # with the assembler's account of each kernel's registers and spills


def compile_kernels(architecture: int) -> Compiled:
    """For a compute capability, such as 86. Needs no GPU."""
    nvrtc, _ = _bindings()
    headers, names = [_source(name) for name in _HEADERS], [name.encode() for name in _HEADERS]
    program = _value(
        nvrtc.nvrtcCreateProgram(_source("cuda/kernels.cu"), b"kernels.cu", len(names), headers, names)
    )
    try:
        options = [b"--std=c++17", f"--gpu-architecture=sm_{architecture}".encode(), b"--ptxas-options=-v"]
        status = nvrtc.nvrtcCompileProgram(program, len(options), options)[0]
        log = bytearray(_value(nvrtc.nvrtcGetProgramLogSize(program)))
        _value(nvrtc.nvrtcGetProgramLog(program, log))
        if status != 0:
            raise SetupError(f"NVRTC could not compile for sm_{architecture}: {log[:-1].decode()}")
        cubin = bytearray(_value(nvrtc.nvrtcGetCUBINSize(program)))
        _value(nvrtc.nvrtcGetCUBIN(program, cubin))
        return Compiled(bytes(cubin), log[:-1].decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def parameter_addresses(parameters: Sequence[Parameter]) -> ctypes.Array[ctypes.c_void_p]:
    """The `void**` that a launch takes. It is valid while `parameters` lives."""
    return (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))


@cache
def launcher(device_index: int) -> Launcher:
    """Loads the kernels onto one GPU."""
    _, driver = _bindings()
    properties = torch.cuda.get_device_properties(device_index)
    cubin = compile_kernels(10 * properties.major + properties.minor).cubin
    _value(driver.cuInit(0))
    context = _value(driver.cuDevicePrimaryCtxRetain(_value(driver.cuDeviceGet(device_index))))

    def in_context(call: Any, *arguments: Any) -> Any:
        # torch uses the same context, but need not have made it current on this thread.
        _value(driver.cuCtxPushCurrent(context))
        try:
            return _value(call(*arguments))
        finally:
            driver.cuCtxPopCurrent()

    module = in_context(driver.cuModuleLoadData, cubin)

    @cache
    def function(name: str) -> Any:
        return in_context(driver.cuModuleGetFunction, module, name.encode())

    def launch(name: str, threads: int, parameters: Sequence[Parameter]) -> None:
        blocks = min(
            -(-threads // BLOCK_THREADS), _BLOCKS_PER_MULTIPROCESSOR * properties.multi_processor_count
        )
        stream = driver.CUstream(torch.cuda.current_stream(device_index).cuda_stream)
        addresses = parameter_addresses(parameters)
        shape = (blocks, 1, 1, BLOCK_THREADS, 1, 1)
        in_context(driver.cuLaunchKernel, function(name), *shape, 0, stream, ctypes.addressof(addresses), 0)

    return launch
