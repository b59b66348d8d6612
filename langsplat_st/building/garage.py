"""The demo scene: Gaussians made from the stereo pair of a garage that ships in scikit-image.

The photos, their measured disparity and the calibration are from Middlebury 2014 (Scharstein et al.).
"""

from functools import partial
from pathlib import Path

import skimage.data
import torch
from torch import Tensor

from langsplat_st.building.features import ModelFeatures
from langsplat_st.building.forecast import Forecast
from langsplat_st.building.pipeline import Source, build_scene
from langsplat_st.building.settings import load_settings
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.splats import Splats, sh_from_rgb
from langsplat_st.scene import storage
from langsplat_st.support.errors import InputError
from langsplat_st.support.jobs import SerialRunner
from langsplat_st.support.progress import Progress, silent
from langsplat_st.support.user_folders import cache_folder

NAME = "the garage demo"
# SAM looks harder than usual, since there are only two views to find each thing in.
_CHANGES = ("segmenter.points=400", "segmenter.size=640")
_FOCAL, _PRINCIPAL_X, _PRINCIPAL_Y = 994.978, 311.193, 254.877  # pixels, for the left camera
_PRINCIPAL_SHIFT = 31.086  # pixels, from the left camera's principal point to the right one's
_BASELINE = 0.193001  # metres
_SIZE_IN_PIXELS = 0.35  # with the rasterizer's blur, enough to close the gaps between neighbours


def default_folder() -> Path:
    return cache_folder() / "garage"


def ensure_built(folder: Path, device: torch.device, progress: Progress = silent) -> None:
    """Builds the demo, unless the folder already has it."""
    settings = load_settings(changes=_CHANGES)
    _require_no_other_scene(folder)
    built = storage.read(folder) if storage.is_scene(folder) else None
    if built and built.tree and built.origin.settings == settings.model_dump(mode="json"):
        return
    storage.check_writable(folder)
    features = ModelFeatures(folder, settings, SerialRunner(device))
    forecast, guard = Forecast(progress, settings, device), partial(_require_no_other_scene, folder)
    build_scene(garage, folder, settings, features, device, forecast, guard)


def _require_no_other_scene(folder: Path) -> None:
    if storage.is_scene(folder) and (source := storage.read_header(folder).origin.source) != NAME:
        raise InputError(f"{folder}: this folder holds another scene, made from {source}.")


def garage() -> Source:
    """A Gaussian for each pixel of the left photo, and for each pixel that only the right one sees."""
    left, right, measured = map(torch.from_numpy, skimage.data.stereo_motorcycle())
    height, width = measured.shape
    cameras = {}
    for side, name in enumerate(("left", "right")):
        viewmat = torch.eye(4)
        viewmat[0, 3] = -side * _BASELINE
        # The calibration puts pixel centres at whole numbers, and we put them at halves.
        K = intrinsics(_FOCAL, _FOCAL, _PRINCIPAL_X + side * _PRINCIPAL_SHIFT + 0.5, _PRINCIPAL_Y + 0.5)
        cameras[name] = Camera(viewmat, K, width, height)

    disparity = _filled(measured)
    landing = (torch.arange(width) - disparity).round().long().clamp(min=-1) + 1  # column 0 is "off the edge"
    in_right = torch.full((height, width + 1), -torch.inf).scatter_reduce(1, landing, disparity, "amax")[
        :, 1:
    ]
    parts = [
        _points(cameras["left"], left, disparity, torch.ones(height, width, dtype=torch.bool)),
        _points(cameras["right"], right, _filled(in_right), ~in_right.isfinite()),
    ]
    means, colors = (torch.cat(part) for part in zip(*parts, strict=True))
    splats = Splats(
        means=means,
        quats=torch.tensor([1.0, 0, 0, 0]).repeat(len(means), 1),
        scales=(means[:, 2:] * _SIZE_IN_PIXELS / _FOCAL).repeat(1, 3),
        opacities=torch.ones(len(means)),
        sh=sh_from_rgb(colors),
    )
    photos = {"left": left, "right": right}
    return Source(NAME, splats, cameras, {n: partial(_whole, Picture(cameras[n], photos[n])) for n in photos})


def _whole(picture: Picture, longest_side: int) -> Picture:
    """Returns the picture unreduced, since the photos are smaller than the default preset's size limit."""
    return picture


def _filled(disparity: Tensor) -> Tensor:
    """Fills each hole in a disparity map from the farther of its left and right neighbours.

    The farther one is right because holes are background that was hidden from one of the two cameras.
    """

    def from_the_left(values: Tensor) -> Tensor:
        values = torch.where(values.isfinite(), values, torch.inf)
        return values.gather(1, (torch.arange(values.shape[1]) * values.isfinite()).cummax(1).values)

    return torch.minimum(from_the_left(disparity), from_the_left(disparity.flip(1)).flip(1))


def _points(camera: Camera, photo: Tensor, disparity: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    depth = (_FOCAL * _BASELINE / (disparity[wanted] + _PRINCIPAL_SHIFT))[:, None]
    tangents = (camera.pixel_centres()[wanted] - camera.K[:2, 2]) / _FOCAL
    return torch.cat([tangents * depth, depth], dim=1) + camera.position, photo[wanted] / 255
