"""Something to draw: a scene, or a splat file with views planned for it."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from langsplat_st import devices, scene_folder
from langsplat_st.build.settings import load_settings
from langsplat_st.errors import InputError
from langsplat_st.formats.splat_files import is_splat_file, load_splats
from langsplat_st.geometry import Camera
from langsplat_st.planning.plan import plan_views
from langsplat_st.planning.up import parse_up
from langsplat_st.renderer import Renderer
from langsplat_st.scene import Scene, find_view


@dataclass(frozen=True)
class Subject:
    renderer: Renderer
    cameras: dict[str, Camera]
    first_view: str
    up: Tensor
    scene: Scene | None = None

    @classmethod
    def open(cls, path: Path, device: str, depth: str = "center", up: str | None = None) -> "Subject":
        if scene_folder.is_begun(path) or not (is_splat_file(path) or path.is_file()):
            if up is not None:
                raise InputError("--up has no meaning with a scene, which knows its own.")
            scene = Scene.open(path, device, depth=depth)
            return cls(scene.renderer, scene.cameras, scene.first_view, scene.up, scene)
        renderer, views = Renderer(load_splats(path), devices.resolve(device)), load_settings().views
        plan = plan_views(
            renderer, str(path), views.count, views.coverage, None if up is None else parse_up(up)
        )
        return cls(renderer.but(depth=depth), plan.cameras, next(iter(plan.cameras)), plan.up.direction)

    def view(self, name: str | None) -> str:
        return self.first_view if name is None else find_view(self.cameras, name)
