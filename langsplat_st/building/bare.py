"""Prepares a build from a splat file with no photos, by planning views and rendering them."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch

from langsplat_st.building.looking.shots import backdrop_of, rendered
from langsplat_st.building.pipeline import Source
from langsplat_st.geometry import Splats
from langsplat_st.render import pictures
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.safe_writes import replacing
from langsplat_st.views.floor_plan import FloorPlan
from langsplat_st.views.plan import ViewPlan
from langsplat_st.views.up import describe

log = logging.getLogger(__name__)

_SHEET_SIDE = 320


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
        backdrop = backdrop_of(splats)
        small = {
            name: pictures.as_image(rendered(renderer, camera, backdrop, _SHEET_SIDE).pixels / 255)
            for name, camera in plan.cameras.items()
        }
        sheet, above = (
            storage.preview_path(folder, name) for name in (storage.CONTACT_SHEET, storage.COVERAGE_PLAN)
        )
        with replacing(sheet) as partial_file:
            pictures.contact_sheet(small, _SHEET_SIDE).save(partial_file)
        with replacing(above) as partial_file:
            FloorPlan(renderer, plan.up.direction, plan.cameras.values()).with_coverage(plan.unseen).save(
                partial_file
            )
        log.info(
            "Up is %s (%s; `up` changes it). %d views see %.0f%% of the %s: look at %s and %s.",
            describe(plan.up.direction),
            plan.up.reason,
            len(small),
            100 * plan.coverage,
            "region" if plan.is_partial else "scene",
            sheet,
            above,
        )
        return Source(file.stem, splats, plan.cameras, None, plan=plan)

    return prepare
