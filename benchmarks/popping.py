"""Measures popping in each depth mode, as a camera pans, and times the modes.

python -m benchmarks.popping FILE --eye X Y Z --forward X Y Z --up X Y Z

A camera that only turns should see the same colour along a fixed ray. Each ray is drawn as a picture of one pixel,
with one seed throughout, so that the samples' noise is the same in every frame and drops out of the differences.
"""

from dataclasses import replace
from functools import partial

import torch

from benchmarks.views import viewed
from langsplat_st.bench.frames import timed
from langsplat_st.geometry import Camera
from langsplat_st.raster.stages import DEPTHS
from langsplat_st.render.renderer import Renderer
from langsplat_st.views.paths import orbit

RAYS, FRAMES, DEGREES, SPP, POP = 60, 60, 30, 256, 0.02


def along(camera: Camera, direction: torch.Tensor) -> Camera:
    x, y, z = camera.K @ camera.viewmat[:3, :3] @ direction
    K = camera.K.clone()
    K[:2, 2] -= torch.stack([x / z, y / z]) - 0.5
    return replace(camera, K=K, width=1, height=1)


def main() -> None:
    splats, camera = viewed(__doc__)
    pan = orbit(camera, 0, -camera.viewmat[1, :3], DEGREES, FRAMES)
    offsets = 0.5 * torch.rand(RAYS, 3, generator=torch.Generator().manual_seed(0)) - 0.25
    directions = (offsets * torch.tensor([1, 1, 0]) + torch.tensor([0, 0, 1])) @ camera.viewmat[:3, :3]
    print(f"| Depth | Steps that jump by over {POP} | The largest jump | 1 SPP | Sorted |")
    for depth in DEPTHS:
        renderer = Renderer(splats, torch.device("cpu"), depth=depth)
        colors = torch.stack(
            [torch.stack([renderer.color(along(c, d), SPP, 0)[0, 0] for c in pan]) for d in directions]
        )
        jumps = colors.diff(dim=1).abs().amax(2)
        times = [
            ""
            if (depth, spp) == ("volume", None)
            else f"{timed(partial(renderer.color, camera, spp, 0), renderer.device, 2).ms:.0f} ms"
            for spp in (1, None)
        ]
        print(f"| {depth} | {(jumps > POP).float().mean():.2%} | {jumps.max():.3f} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
