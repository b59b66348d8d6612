"""What can be measured of the CUDA path without a GPU: the kernels' work, and Python's time for a frame.

python -m benchmarks.emulated FILE --eye X Y Z --forward X Y Z --up X Y Z
"""

import ctypes
import os
import statistics
import tempfile
import timeit
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import torch

import langsplat_st as ls
from benchmarks.views import at_1080p, from_outside, split, viewed
from langsplat_st.raster import backends
from langsplat_st.raster.cuda.stages import CudaStages
from langsplat_st.render.spp import Method
from langsplat_st.support import devices


def main() -> None:
    splats, camera = viewed(__doc__)
    camera, tests = at_1080p(camera), import_module("tests.emulator")
    with tempfile.TemporaryDirectory() as folder:
        emulator = tests.Emulator(folder)
        ctypes.CDLL(emulator.path, ctypes.RTLD_GLOBAL)  # the CUDA bindings then use it as the driver

    def frame(splats: ls.Splats, spp: int | None, view: tuple) -> object:
        return ls.rasterization(
            *splats.geometry, splats.sh, *view, sh_degree=splats.sh_degree, spp=spp, seed=0
        )

    with patch.object(backends, "stages_for", lambda device: CudaStages(emulator.launch)):
        for spp in (1, 4, None):
            frame(splats, spp, camera.arguments("cpu"))
            alphas = emulator.take_alpha_count() / (camera.width * camera.height)
            print(f"{Method(spp)}: {alphas:.1f} evaluations of alpha a pixel at 1920x1080")

        enlarged, outside = split(splats, 8), from_outside(splats, camera).arguments("cpu")
        for spp in (1, None):
            emulator.take_byte_count()
            frame(enlarged, spp, outside)
            megabytes = emulator.take_byte_count() / 1e6
            print(
                f"{Method(spp)}: tiles read {megabytes:,.0f} MB of lists, for 8 times the Gaussians from outside"
            )

    # Time the real launcher with a driver that runs no kernels. The scene is tiny, because torch's operations run on
    # the CPU here and would otherwise count as host time.
    emulator.library.skip_kernels()
    os.environ[devices.TRUST] = "1"
    few, view, on_gpu = (
        splats.picked(torch.arange(10)),
        camera.resized(8, 8).arguments("cpu"),
        backends.stages_for,
    )
    stream = SimpleNamespace(cuda_stream=tests.STREAM)
    with (
        patch.object(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(major=9, minor=0)),
        patch.object(torch.cuda, "device_count", lambda: 1),
        patch.object(torch.cuda, "current_stream", lambda index: stream),
        patch.object(backends, "stages_for", lambda device: on_gpu(torch.device("cuda", 0))),
    ):
        for spp in (1, None):
            seconds = timeit.repeat(partial(frame, few, spp, view), number=1, repeat=2000)
            print(f"{Method(spp)}: {1000 * statistics.median(seconds):.3f} ms on the host")


if __name__ == "__main__":
    main()
