"""The splat file and the camera that a benchmark's command line names."""

import argparse
from pathlib import Path

import torch

import langsplat_st as ls
from langsplat_st.geometry.camera import intrinsics, looking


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
