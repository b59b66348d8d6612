"""Prepares a build from a splat file with no photos, by planning views and rendering them."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from langsplat_st.building.pipeline import Source
from langsplat_st.building.settings import ViewSettings
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.render import pictures
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.progress import Progress
from langsplat_st.support.safe_writes import replacing
from langsplat_st.views.plan import plan_views
from langsplat_st.views.up import Up, describe

log = logging.getLogger(__name__)

_DARK = 0.25  # splats whose median colour is darker than this are rendered on white


def from_splats(
    file: Path,
    splats: Splats,
    up: Up | None,
    views: ViewSettings,
    folder: Path,
    device: torch.device,
    progress: Progress,
) -> Callable[[], Source]:
    def prepare() -> Source:
        renderer = Renderer(splats, device)
        plan = plan_views(renderer, str(file), views.count, views.coverage, up, progress)
        backdrop = float((splats.sh[:, 0].nanmedian() * SH_DC + 0.5) < _DARK)
        shots = {
            name: partial(_rendered, renderer, camera, backdrop) for name, camera in plan.cameras.items()
        }
        small = {name: pictures.as_image(shot(480).pixels / 255) for name, shot in shots.items()}
        sheet = storage.contact_sheet_path(folder)
        with replacing(sheet) as partial_file:
            pictures.contact_sheet(small).save(partial_file)
        log.info(
            "Up is %s (%s; `up` changes it). %d views see %.0f%% of the scene: look at %s.",
            describe(plan.up.direction),
            plan.up.reason,
            len(shots),
            100 * plan.coverage,
            sheet,
        )
        return Source(file.stem, splats, plan.cameras, shots, plan=plan)

    return prepare


def _rendered(renderer: Renderer, camera: Camera, backdrop: float, longest_side: int) -> Picture:
    camera = camera.reduced(longest_side)
    color = renderer.color(camera, None, None, backdrop).nan_to_num()
    return Picture(camera, (color * 255).round().to(torch.uint8).cpu())
