"""Times the CUDA kernels and gsplat's on one view of a splat file, at typical image sizes and channel counts.

python -m benchmarks.gpu [FILE --eye X Y Z --forward X Y Z --up X Y Z]

With no file it times a synthetic scene. It needs only torch and numpy, and says what it leaves out for want of other
libraries.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

import langsplat_st as ls
from benchmarks.views import at_1080p, from_outside, split, viewed
from langsplat_st.bench import frames, peer, synthetic
from langsplat_st.bench.frames import Method
from langsplat_st.support import devices
from langsplat_st.support.markdown import markdown_table

_SECONDS = 1.0


def forward(
    splats: ls.Splats, camera: ls.Camera, channels: int | None, method: Method
) -> Callable[[], object]:
    """A function that renders one frame of `channels` channels, or of spherical harmonic colour if that is None."""
    rows = splats.sh if channels is None else frames.rows_of(splats, channels)
    degree = splats.sh_degree if channels is None else None
    return partial(
        method.rasterization, *splats.geometry, rows, *camera.arguments(rows.device), sh_degree=degree
    )


def with_backward(
    splats: ls.Splats, camera: ls.Camera, channels: int, method: Method
) -> Callable[[], object]:
    inputs = [
        tensor.detach().requires_grad_() for tensor in (*splats.geometry, frames.rows_of(splats, channels))
    ]
    view = camera.arguments(splats.means.device)

    def step() -> object:
        image = method.rasterization(*inputs, *view)[0]
        return torch.autograd.grad(image, inputs, image.detach())

    return step


def host_ms(frame: Callable[[], object]) -> float:
    """The median time for `frame` to return. Our rasterizer never waits for the GPU, so this is its host overhead."""
    seconds = []
    for _ in range(50):
        torch.cuda.synchronize()
        start = time.perf_counter()
        frame()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def subject() -> tuple[ls.Splats, ls.Camera]:
    """The file and view of the command line if there is one and it can be read, and else the synthetic scene."""
    if sys.argv[1:]:
        try:
            return viewed(__doc__)
        except ImportError as error:
            print(
                f"The file is left out: reading it needs {error.name}. The synthetic scene takes its place."
            )
    return synthetic.boulders(), synthetic.CAMERA


def main() -> None:
    try:
        device = devices.resolve("cuda")
    except ls.SetupError as error:
        sys.exit(str(error))
    splats, camera = subject()
    small, large = camera, at_1080p(camera)
    higher = 0.01 * torch.randn(len(splats), 15, 3)  # so that every file costs the same to shade
    drawn = replace(splats, sh=torch.cat([splats.sh[:, :1], higher], dim=1)).to(device)
    methods = [*map(Method, (None, 1, 4, 16)), Method(1, resolve=True)]
    if reason := peer.why_unavailable():
        print(f"gsplat is left out: {reason}.")
    else:
        methods.insert(0, Method(None, "gsplat"))

    cases = {"Degree-3 colour, 1920x1080": partial(forward, drawn, large, None)}
    enlarged = split(drawn.to("cpu"), 8).to(device)
    cases["The same, with 8 times the Gaussians"] = partial(forward, enlarged, large, None)
    cases["And those from outside"] = partial(forward, enlarged, from_outside(splats, large), None)
    for channels in (3, 32, 768):
        cases[f"{channels} channels, 988x731"] = partial(forward, drawn, small, channels)
        cases[f"{channels} channels, with backward"] = partial(with_backward, drawn, small, channels)
    rows = [
        [name, *(f"{frames.timed(case(method), device, _SECONDS).ms:.2f}" for method in methods)]
        for name, case in cases.items()
    ]
    rows.append(
        ["The host's part of the first", *(f"{host_ms(forward(drawn, large, None, m)):.2f}" for m in methods)]
    )
    names = map(str, methods)
    print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}, {len(splats):,} Gaussians")
    print(markdown_table(["ms", *names], rows))


if __name__ == "__main__":
    main()
