"""Cameras along a path, for videos."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.render.renderer import Renderer


def distance_to_subject(renderer: Renderer, camera: Camera) -> float:
    """Returns the median depth in the middle of the image, or in the whole image if the middle is empty."""
    depths = renderer.depth(camera.reduced(24), 4, seed=0)
    down, across = (length // 4 for length in depths.shape)
    middle = depths[down : len(depths) - down, across : depths.shape[1] - across]
    return next((float(part[part > 0].median()) for part in (middle, depths) if part.any()), 1.0)


def orbit(camera: Camera, distance: float, up: Tensor, degrees: float, frames: int) -> list[Camera]:
    """Returns cameras that orbit, about the `up` axis, the point `distance` in front of `camera`.

    360 degrees gives one full turn. A smaller angle swings half of it to each side and back.
    """
    pivot, cameras = camera.position + distance * camera.viewmat[2, :3], []
    for phase in (frame / frames for frame in range(frames)):
        angle = math.radians(360 * phase if degrees >= 360 else degrees / 2 * math.sin(2 * math.pi * phase))
        motion = torch.eye(4)
        motion[:3, :3] = torch.from_numpy(Rotation.from_rotvec(angle * up.numpy()).as_matrix())
        motion[:3, 3] = pivot - motion[:3, :3] @ pivot
        cameras.append(replace(camera, viewmat=camera.viewmat @ motion))
    return cameras


def through(stops: Sequence[Camera], frames: int) -> list[Camera]:
    """Returns cameras interpolated smoothly through `stops`, all with the first stop's intrinsics."""
    knots, times = np.arange(len(stops)), np.linspace(0, len(stops) - 1, frames)
    turns = Slerp(knots, Rotation.from_matrix(np.stack([stop.viewmat[:3, :3] for stop in stops])))(
        times
    ).as_matrix()
    eyes = PchipInterpolator(knots, np.stack([stop.position for stop in stops]))(times)
    viewmats = np.tile(np.eye(4, dtype=np.float32), (frames, 1, 1))
    viewmats[:, :3, :3], viewmats[:, :3, 3:] = turns, -turns @ eyes[:, :, None]
    return [replace(stops[0], viewmat=torch.from_numpy(viewmat)) for viewmat in viewmats]
