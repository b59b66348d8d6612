"""Times the rasterizer, sorted beside stochastic. On CUDA, sorted is gsplat.

    python -m benchmarks.raster [--device cuda] [--threads 1,2] [--splats FILE --eye X Y Z --forward X Y Z]

With no file it makes a scene, and then needs only torch and numpy (and gsplat on CUDA).
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import langsplat_st as ls
from langsplat_st.geometry.splats import SH_DC, sh_from_rgb
from langsplat_st.raster import gsplat_sorted

WIDTH, HEIGHT, FOCAL = 988, 731, 780.0  # LERF's frames
ROUNDS, WARM_UP_SECONDS = 9, 1.0  # processors, and virtual ones more so, take a while to reach full speed


def boulders(count: int) -> ls.Splats:
    """Flat Gaussians on overlapping spheres: as in a real scene, most are hidden and a few are huge."""
    torch.manual_seed(0)
    centres = (torch.rand(60, 3) - 0.5) * torch.tensor([10.0, 7, 6]) + torch.tensor([0, 0, 7.0])
    normals = torch.nn.functional.normalize(torch.randn(count, 3))
    sphere = torch.randint(len(centres), (count,))
    x, y, z = normals.T
    return ls.Splats(
        means=centres[sphere] + normals,
        quats=torch.stack([1 + z, -y, x, 0 * z], dim=1),  # turns the z axis onto the normal
        scales=(0.7 * torch.randn(count, 1)).exp() * torch.tensor([1, 0.6, 0.1]) * 14 / count**0.5,
        opacities=(2 * torch.randn(count)).sigmoid(),
        sh=sh_from_rgb(0.8 * torch.rand(len(centres), 3)[sphere] + 0.2 * torch.rand(count, 3)),
    )


def looking(eye: list[float], forward: list[float], down: list[float]) -> Tensor:
    z = torch.nn.functional.normalize(torch.tensor(forward), dim=0)
    x = torch.nn.functional.normalize(torch.linalg.cross(torch.tensor(down), z), dim=0)
    viewmat = torch.eye(4)
    viewmat[:3, :3] = torch.stack([x, torch.linalg.cross(z, x), z])
    viewmat[:3, 3] = -viewmat[:3, :3] @ torch.tensor(eye)
    return viewmat


def milliseconds(run: Callable[[], object], device: torch.device) -> float:
    def once() -> float:
        start = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    once()  # may compile
    spent = 0.0
    while spent < WARM_UP_SECONDS:
        spent += once()
    return 1000 * statistics.median(once() for _ in range(ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--threads", default=str(torch.get_num_threads()), help="CPU thread counts")
    parser.add_argument("--channels", default="3,768")
    parser.add_argument("--spp", default="1,4,16")
    parser.add_argument("--gaussians", type=int, default=500_000, help="of the made scene")
    parser.add_argument("--splats", help="a splat file, in place of the made scene")
    for name, default in (("eye", [0.0, 0, 0]), ("forward", [0.0, 0, 1]), ("down", [0.0, 1, 0])):
        parser.add_argument(f"--{name}", type=float, nargs=3, default=default)
    options = parser.parse_args()
    device, threads = options.device, [int(count) for count in options.threads.split(",")]

    splats = (ls.load_splats(options.splats) if options.splats else boulders(options.gaussians)).to(device)
    K = torch.tensor([[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]])
    camera = ls.Camera(looking(options.eye, options.forward, options.down), K, WIDTH, HEIGHT).arguments(
        device
    )
    modes: list[int | None] = [None, *map(int, options.spp.split(","))]
    if device.type == "cuda" and (reason := gsplat_sorted.why_unavailable()):
        print(f"No sorted rows: {reason}.")
        modes.remove(None)

    def draw(rows: Tensor, spp: int | None) -> Tensor:
        return ls.rasterization(*splats.geometry, rows, *camera, spp=spp, seed=0)[0]

    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{len(splats):,} Gaussians at {WIDTH}x{HEIGHT} on {hardware}; medians of {ROUNDS} frames")
    print("channels  method  " + "".join(f"ms, {count} threads  " for count in threads) + "dB against sorted")
    for channels in map(int, options.channels.split(",")):
        rgb = (splats.sh[:, 0] * SH_DC + 0.5).clamp(0, 1)
        rows = rgb[:, torch.arange(channels) % 3].contiguous()
        for spp in modes:
            line = f"{channels:8}  {'sorted' if spp is None else f'{spp} SPP':>6}  "
            for count in threads:
                torch.set_num_threads(count)
                line += f"{milliseconds(partial(draw, rows, spp), device):13.2f}  "
            if spp is not None and None in modes:
                line += f"{-10 * (draw(rgb, spp) - draw(rgb, None)).square().mean().log10():17.1f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
