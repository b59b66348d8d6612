"""Ask a 3D Gaussian splat scene a question in words, and render the answer without sorting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langsplat_st.asking.answers import Answer
    from langsplat_st.building.api import build
    from langsplat_st.capture.camera_files import load_cameras
    from langsplat_st.evaluation.api import evaluate
    from langsplat_st.evaluation.results import Results
    from langsplat_st.exporting.api import export
    from langsplat_st.formats.splat_files import load_splats, save_splats
    from langsplat_st.geometry import Camera, Splats
    from langsplat_st.raster import Accumulator, gather, rasterization, visibility
    from langsplat_st.render.renderer import Renderer
    from langsplat_st.scene import Scene
    from langsplat_st.support.errors import InputError, LangSplatError, SetupError
    from langsplat_st.things.thing import Instance, Thing
    from langsplat_st.training.api import TrainedSplats, train

__all__ = [
    "Accumulator",
    "Answer",
    "Camera",
    "InputError",
    "Instance",
    "LangSplatError",
    "Renderer",
    "Results",
    "Scene",
    "SetupError",
    "Splats",
    "Thing",
    "TrainedSplats",
    "build",
    "evaluate",
    "export",
    "gather",
    "load_cameras",
    "load_splats",
    "rasterization",
    "save_splats",
    "train",
    "visibility",
]

# Names load on first use, so that the rasterizer needs nothing but torch and numpy.
_NAMES_BY_MODULE = {
    "asking.answers": ("Answer",),
    "building.api": ("build",),
    "capture.camera_files": ("load_cameras",),
    "evaluation.api": ("evaluate",),
    "evaluation.results": ("Results",),
    "exporting.api": ("export",),
    "formats.splat_files": ("load_splats", "save_splats"),
    "geometry": ("Camera", "Splats"),
    "raster": ("Accumulator", "gather", "rasterization", "visibility"),
    "render.renderer": ("Renderer",),
    "scene": ("Scene",),
    "things.thing": ("Instance", "Thing"),
    "support.errors": ("InputError", "LangSplatError", "SetupError"),
    "training.api": ("TrainedSplats", "train"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
