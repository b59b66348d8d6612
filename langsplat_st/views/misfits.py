"""Notices cameras that are in another coordinate frame than the splats. There are no photos to compare with."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from langsplat_st.geometry import Camera
from langsplat_st.views.layout import Layout
from langsplat_st.views.outline import FINE_WIDTHS
from langsplat_st.views.up import describe

_MOST_TRIED, _SIDE = 24, 64
_MOST_ROLL = math.sin(math.radians(25))
_UPSIDE_DOWN = -0.2  # a camera that looks straight down has about 0 of its own up along the scene's
_LEAST_SPAN = 0.3  # the fraction of a picture's width or height that the detail should span
_FEWEST_SEEN, _LEAST_SEEN = (
    100,
    0.1,
)  # a picture is a blur under both: a count of Gaussians, and a fraction of all
_LEAST_COVERAGE, _MANY = 0.25, 4  # fewer cameras than the second may well be meant for a small part


def why_misfit(cameras: Sequence[Camera], layout: Layout, coverage: float) -> str | None:
    """What is wrong with the typical camera's picture, if anything. `coverage` is that of all the cameras."""
    some, up, splats = cameras[:: len(cameras) // _MOST_TRIED + 1], layout.up, layout.probe.splats
    across, down, _ = (torch.stack([camera.viewmat[:3, :3] for camera in some]) @ up.direction).T
    if not up.is_assumed and (across.abs().quantile(0.5) > _MOST_ROLL or -down.median() < _UPSIDE_DOWN):
        return f"they are not upright in the splats, whose up is {describe(up.direction)}"

    widest, seen, spans = FINE_WIDTHS * layout.outline.widths.median(), [], []
    for camera in some:
        ids = layout.probe.ids(camera.reduced(_SIDE), spp=1, seed=0)[0].cpu()
        seen.append(len(ids[ids >= 0].unique()))
        detail = ((ids >= 0) & (splats.scales[ids].median(-1).values <= widest)).nonzero().numpy()
        spans.append(
            (np.ptp(np.quantile(detail, [0.02, 0.98], axis=0), axis=0) / ids.shape).max()
            if len(detail)
            else 0
        )
    if 0 < np.median(spans) < _LEAST_SPAN:
        return "the scene is only a speck in most of them"
    if np.median(seen) < min(_FEWEST_SEEN, _LEAST_SEEN * len(splats)) or not np.median(spans):
        return "most of them see only a blur, or nothing"
    if len(cameras) >= _MANY and coverage < _LEAST_COVERAGE:
        return f"together they see only {coverage:.0%} of the scene"
    return None
