"""How large a captured place is, and how large a Gaussian may be in it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import silent
from langsplat_st.views.choice import choose_views

_COVERED = 0.85
_WIDEST = 1 / 80  # of a photo's longer side: a Gaussian's standard deviation
_NEAREST = (
    0.6  # of the usual distance: a Gaussian that is nearer to a camera may be as wide as one that far away
)


def usual_distance(cameras: Sequence[Camera], points: Tensor) -> float:
    """The median distance from points [P,3] on the place's surfaces to their nearest camera."""
    eyes = KDTree(torch.stack([camera.position for camera in cameras]).numpy())
    return float(np.median(eyes.query(points.nan_to_num().numpy())[0]))


@torch.no_grad()
def too_wide(splats: Splats, camera: Camera, is_in_view: Tensor, distance: float) -> Tensor:
    """[N,3] bool: the scales that a camera sees as too large. `distance` is the usual one.

    A wide Gaussian reaches across the edges of things. It also has to be faint, so surfaces become thick and soft.
    """
    angle = _WIDEST * max(camera.width, camera.height) / float(camera.K[0, 0])
    distances = (
        (splats.means - camera.position.to(splats.means.device)).norm(dim=1).clamp(min=_NEAREST * distance)
    )
    return (splats.scales > angle * distances[:, None]) & is_in_view[:, None]


def covering_views(start: Splats, cameras: Sequence[Camera], device: torch.device) -> int:
    """How many of the photos it takes to see most of the place: under 20 for a table top, and 50 for a house."""
    solid = Renderer(replace(start, opacities=torch.ones_like(start.opacities)), device)
    return len(
        choose_views(
            solid, dict(zip(map(str, count()), cameras, strict=False)), len(cameras), _COVERED, silent
        )
    )
