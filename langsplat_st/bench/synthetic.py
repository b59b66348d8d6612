"""A synthetic scene, for benchmarking without a splat file."""

import torch

from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.splats import Splats, sh_from_rgb

CAMERA = Camera(torch.eye(4), intrinsics(780, 780, 494, 365.5), 988, 731)  # the size of LERF's frames


@torch.random.fork_rng(devices=[])
def boulders(count: int = 500_000) -> Splats:
    """Flat Gaussians on overlapping spheres: as in a real scene, most are hidden and a few are huge."""
    torch.manual_seed(0)
    centres = (torch.rand(60, 3) - 0.5) * torch.tensor([10.0, 7, 6]) + torch.tensor([0, 0, 7.0])
    normals = torch.nn.functional.normalize(torch.randn(count, 3))
    sphere = torch.randint(len(centres), (count,))
    x, y, z = normals.T
    return Splats(
        means=centres[sphere] + normals,
        quats=torch.stack([1 + z, -y, x, 0 * z], dim=1),  # turns the z axis onto the normal
        scales=(0.7 * torch.randn(count, 1)).exp() * torch.tensor([1, 0.6, 0.1]) * 14 / count**0.5,
        opacities=(2 * torch.randn(count)).sigmoid(),
        sh=sh_from_rgb(0.8 * torch.rand(len(centres), 3)[sphere] + 0.2 * torch.rand(count, 3)),
    )
