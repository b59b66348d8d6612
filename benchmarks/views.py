"""The splat file and the camera that a benchmark's command line names, and variations on them."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

import langsplat_st as ls
from langsplat_st.geometry.camera import intrinsics, looking
from langsplat_st.geometry.rotations import rotations


def viewed(description: str | None) -> tuple[ls.Splats, ls.Camera]:
    """Parses the command line into splats and a camera. The camera has the size of the LERF dataset's frames.

    With no `--eye`, it stands where `render` would put it.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    for name in ("eye", "forward", "up"):
        parser.add_argument(f"--{name}", type=float, nargs=3)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if options.eye is None:
        from langsplat_st.cli.drawable import Drawable  # planning needs most of the package's libraries

        planned = Drawable.open(Path(options.file), torch.device("cpu"))
        return planned.renderer.splats, planned.cameras[planned.first_view].scaled_to(988)
    eye, forward, up = map(torch.tensor, (options.eye, options.forward, options.up))
    return ls.load_splats(options.file), looking(eye, forward, up, 988, 731)


def at_1080p(camera: ls.Camera) -> ls.Camera:
    """The camera at 1920x1080, with the same horizontal field of view."""
    focal = float(camera.K[0, 0]) * 1920 / camera.width
    return ls.Camera(camera.viewmat, intrinsics(focal, focal, 960, 540), 1920, 1080)


def from_outside(splats: ls.Splats, camera: ls.Camera) -> ls.Camera:
    """The camera, moved back and up until it looks down on nearly all of the splats."""
    some = splats.means[:: len(splats) // 100_000 + 1]
    centre, (_, down, forward) = some.median(0).values, camera.viewmat[:3, :3]
    distance = (some - centre).norm(dim=1).quantile(0.95) * camera.K[1, 1] / (camera.height / 2)
    heading = torch.nn.functional.normalize(forward + down, dim=0)
    outside = looking(centre - distance * heading, heading, -down, camera.width, camera.height)
    return replace(camera, viewmat=outside.viewmat)


def split(splats: ls.Splats, times: int) -> ls.Splats:
    """The pieces lie within their parent, and together cover about as much of a picture."""
    axes, generator = rotations(splats.quats) * splats.scales[:, None], torch.Generator().manual_seed(0)
    shifts = axes @ torch.randn(len(splats), 3, times, generator=generator) * (1 - 1 / times) ** 0.5
    pieces = splats.picked(torch.arange(len(splats)).repeat_interleave(times))
    return replace(pieces, means=pieces.means + shifts.mT.flatten(0, 1), scales=pieces.scales / times**0.5)
