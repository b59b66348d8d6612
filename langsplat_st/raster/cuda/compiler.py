"""Compiles the CUDA kernels with NVRTC, the compiler library that comes with torch. Needs no nvcc, and no GPU."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from langsplat_st.support.errors import SetupError

KERNELS = Path(__file__).parents[1] / "kernels"
FILES = sorted(path.stem for path in KERNELS.glob("cuda/*.cu"))
_OPTIONS = (b"--std=c++17", b"--ptxas-options=-v")


def checked(result: tuple[Any, ...]) -> Any:
    """Unpacks a CUDA binding's result, which is a status followed by the value, if any. Raises on failure."""
    if result[0] != 0:
        raise SetupError(f"CUDA reported {result[0].name}.")
    return result[-1]


def target_for(architecture: int, known: list[int]) -> str:
    """The NVRTC target for a GPU of compute capability `architecture`, such as 86.

    `known` lists the capabilities that NVRTC supports. Machine code also runs on later GPUs of the same major version.
    For a later major version, the target is PTX, an intermediate code that the GPU's driver compiles.
    """
    for candidate in (architecture, architecture // 10 * 10):
        if candidate in known:
            return f"sm_{candidate}"
    older = [candidate for candidate in known if candidate < architecture and candidate % 10 == 0]
    if not older:
        raise SetupError(f"NVRTC compiles for sm_{min(known)} and later, and the GPU is sm_{architecture}.")
    return f"compute_{max(older)}"


def target(architecture: int) -> str:
    return target_for(architecture, checked(import_module("cuda.bindings.nvrtc").nvrtcGetSupportedArchs()))


class Compiled(NamedTuple):
    code: bytes  # machine code, or PTX that ends in a zero byte
    log: str  # includes the assembler's report of each kernel's registers and spills


def code_of(name: str, target: str) -> bytes:
    """The code of `compile_file`, from the user's cache if any process has compiled the same before."""
    try:
        from langsplat_st.support import cached_files
    except ImportError:  # a clone with only torch and numpy beside it
        return compile_file(name, target).code
    sources = [file.read_bytes() for file in (KERNELS / "cuda" / f"{name}.cu", *_headers())]
    version = import_module("cuda.bindings.nvrtc").nvrtcVersion()[1:]
    path = cached_files.path_for("kernels", sources, target, version, _OPTIONS)
    if (code := cached_files.read(path)) is None:
        cached_files.write(path, code := compile_file(name, target).code)
    return code


def _headers() -> list[Path]:
    return sorted([*KERNELS.glob("*.h"), *KERNELS.glob("cuda/*.h")])


def compile_file(name: str, target: str) -> Compiled:
    """Compiles kernels/cuda/`name`.cu, in about a second."""
    bindings = import_module("cuda.bindings.nvrtc")
    headers = _headers()
    program = checked(
        bindings.nvrtcCreateProgram(
            (KERNELS / "cuda" / f"{name}.cu").read_bytes(),
            f"{name}.cu".encode(),
            len(headers),
            [header.read_bytes() for header in headers],
            [header.relative_to(KERNELS).as_posix().encode() for header in headers],
        )
    )

    def output(kind: str) -> bytes:
        buffer = bytearray(checked(getattr(bindings, f"nvrtcGet{kind}Size")(program)))
        checked(getattr(bindings, f"nvrtcGet{kind}")(program, buffer))
        return bytes(buffer)

    try:
        options = [*_OPTIONS, f"--gpu-architecture={target}".encode()]
        status = bindings.nvrtcCompileProgram(program, len(options), options)[0]
        log = output("ProgramLog")[:-1].decode()
        if status != 0:
            raise SetupError(f"NVRTC could not compile for {target}: {log}")
        return Compiled(output("CUBIN" if target.startswith("sm_") else "PTX"), log)
    finally:
        bindings.nvrtcDestroyProgram(program)
