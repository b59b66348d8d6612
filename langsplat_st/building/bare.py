"""Prepares a build from a splat file with no photos, by planning views and rendering them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from langsplat_st.building.pipeline import Source
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera, Lens, Splats
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.render import pictures
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.safe_writes import replacing
from langsplat_st.views.floor_plan import FloorPlan
from langsplat_st.views.plan import ViewPlan
from langsplat_st.views.up import describe

log = logging.getLogger(__name__)

_DARK = 0.25  # splats whose median colour is darker than this are rendered on white


def from_splats(
    file: Path,
    splats: Splats,
    planner: Callable[[Renderer], ViewPlan],
    folder: Path,
    device: torch.device,
) -> Callable[[], Source]:
    def prepare() -> Source:
        renderer = Renderer(splats, device)
        plan = planner(renderer)
        backdrop = float((splats.sh[:, 0].amax(1).nanmedian() * SH_DC + 0.5) < _DARK)
        shots = {
            name: partial(_rendered, renderer, camera, backdrop) for name, camera in plan.cameras.items()
        }
        small = {name: pictures.as_image(shot(480).pixels / 255) for name, shot in shots.items()}
        sheet, above = (
            storage.preview_path(folder, name) for name in (storage.CONTACT_SHEET, storage.COVERAGE_PLAN)
        )
        with replacing(sheet) as partial_file:
            pictures.contact_sheet(small).save(partial_file)
        with replacing(above) as partial_file:
            FloorPlan(renderer, plan.up.direction, plan.cameras.values()).with_coverage(plan.unseen).save(
                partial_file
            )
        log.info(
            "Up is %s (%s; `up` changes it). %d views see %.0f%% of the %s: look at %s and %s.",
            describe(plan.up.direction),
            plan.up.reason,
            len(shots),
            100 * plan.coverage,
            "region" if plan.is_partial else "scene",
            sheet,
            above,
        )
        return Source(file.stem, splats, plan.cameras, shots, plan=plan)

    return prepare


def _rendered(renderer: Renderer, camera: Camera, backdrop: float, longest_side: int) -> Picture:
    camera = replace(camera.reduced(longest_side), lens=Lens())
    color = renderer.color(camera, None, None, backdrop).nan_to_num()
    return Picture(camera, (color * 255).round().to(torch.uint8).cpu())
