"""Opens a scene or a splat file for rendering. A splat file has no cameras, so views are planned for it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from langsplat_st.building.settings import load_settings
from langsplat_st.formats.splat_files import is_splat_file, load_splats
from langsplat_st.geometry import Camera
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import Scene, storage
from langsplat_st.scene.names import find_view
from langsplat_st.support.errors import InputError
from langsplat_st.views.plan import plan_views
from langsplat_st.views.up import parse_up


@dataclass(frozen=True)
class Drawable:
    renderer: Renderer
    cameras: dict[str, Camera]
    first_view: str
    up: Tensor
    scene: Scene | None = None

    @classmethod
    def open(
        cls,
        path: Path,
        device: torch.device,
        depth: str = "center",
        up: str | None = None,
        spz_frame: str | None = None,
        lod: int | None = None,
    ) -> "Drawable":
        if storage.is_begun(path) or not (is_splat_file(path) or path.is_file()):
            if (up, spz_frame, lod) != (None, None, None):
                raise InputError(
                    "--up, --spz-frame and --lod are for a splat file, and have no meaning with a scene."
                )
            scene = Scene.open(path, device, depth=depth)
            return cls(scene.renderer, scene.cameras, scene.first_view, scene.up, scene)
        renderer, views = (
            Renderer(load_splats(path, spz_frame=spz_frame, lod=lod), device),
            load_settings().views,
        )
        plan = plan_views(
            renderer, str(path), views.count, views.coverage, None if up is None else parse_up(up)
        )
        return cls(renderer.with_depth(depth), plan.cameras, next(iter(plan.cameras)), plan.up.direction)

    def view(self, name: str | None) -> str:
        return self.first_view if name is None else find_view(self.cameras, name)
