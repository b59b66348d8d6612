"""The transforms.json of nerfstudio and instant-ngp."""

import logging
import math
from pathlib import Path
from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.capture import colmap
from langsplat_st.capture.lost_poses import valid_poses
from langsplat_st.formats import ply
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.lens import Lens
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import AnyNumber, read_json, validated

_Positive = Annotated[float, Field(gt=0)]
_Angle = Annotated[float, Field(gt=0, lt=math.pi)]
_Matrix = Annotated[list[tuple[float, float, float, float]], Field(min_length=3, max_length=4)]
_Pose = Annotated[list[tuple[AnyNumber, AnyNumber, AnyNumber, AnyNumber]], Field(min_length=3, max_length=4)]
_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE")
_OTHER_LENSES = {
    "latlong": "a panorama (latlong)",
    "equirectangular": "a panorama (equirectangular)",
    "orthographic": "orthographic",
    "ftheta_p0": "an f-theta lens",
}

log = logging.getLogger(__name__)


class _Optics(BaseModel):
    """Camera intrinsics. They may appear at the top level of the file or in a frame, and a frame's values win."""

    model_config = ConfigDict(allow_inf_nan=False)

    w: Annotated[float, Field(ge=1)] | None = None
    h: Annotated[float, Field(ge=1)] | None = None
    fl_x: _Positive | None = None
    fl_y: _Positive | None = None
    camera_angle_x: _Angle | None = None
    camera_angle_y: _Angle | None = None
    cx: float | None = None
    cy: float | None = None
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    p1: float = 0
    p2: float = 0
    camera_model: str = "OPENCV"
    is_fisheye: bool = False
    distortion_params: tuple[float, float, float, float, float, float] | None = None  # k1, k2, k3, k4, p1, p2
    # instant-ngp's lenses that we cannot undistort.
    latlong: bool = False
    equirectangular: bool = False
    orthographic: bool = False
    ftheta_p0: float | None = None


class _Frame(_Optics):
    file_path: str
    mask_path: str | None = None
    transform_matrix: _Pose | None  # camera-to-world, with y up and z backward


class _File(_Optics):
    frames: list[_Frame]
    ply_file_path: str | None = None
    applied_transform: _Matrix | None = None  # from COLMAP's world frame to this file's


class Transforms:
    def __init__(self, path: Path) -> None:
        self._path, self._file = path, validated(_File, read_json(path), path)
        self._frames = {frame.file_path: frame for frame in self._file.frames}
        self._viewmats = valid_poses(
            {listed: _viewmat(frame.transform_matrix) for listed, frame in self._frames.items()}, path
        )

    @property
    def listed(self) -> list[str]:
        """The paths of the photos that have a valid pose, as the file has them."""
        return list(self._viewmats)

    def camera(self, listed: str, photo_size: tuple[int, int] | None) -> Camera | None:
        """Returns a listed photo's camera, or None if neither the file nor `photo_size` gives the image size."""
        frame = self._frames[listed]
        optics = _Optics(**self._file.model_dump(exclude={"frames"}) | frame.model_dump(exclude_unset=True))
        size = (round(optics.w), round(optics.h)) if optics.w and optics.h else photo_size
        if size is None:
            return None
        if optics.camera_model.upper() not in _MODELS:
            raise InputError(f"{self._path}: camera model {optics.camera_model} is not supported.")
        if other := [name for name in _OTHER_LENSES if getattr(optics, name) not in (False, None)]:
            raise InputError(
                f"{self._path}: its camera is {_OTHER_LENSES[other[0]]}, which is not supported."
            )
        fx = optics.fl_x or _focal(size[0], optics.camera_angle_x)
        fy = optics.fl_y or _focal(size[1], optics.camera_angle_y)
        if not (fx or fy):
            raise InputError(f"{self._path}: {listed} has no focal length (fl_x or camera_angle_x).")
        cx, cy = (side / 2 if c is None else c for c, side in zip((optics.cx, optics.cy), size, strict=True))
        fisheye = optics.is_fisheye or "FISHEYE" in optics.camera_model.upper()
        *radial, p1, p2 = optics.distortion_params or (
            optics.k1,
            optics.k2,
            optics.k3,
            optics.k4,
            optics.p1,
            optics.p2,
        )
        lens = Lens(tuple(radial), (), (p2, p1), fisheye)
        return Camera(self._viewmats[listed], intrinsics(fx or fy, fy or fx, cx, cy), *size, lens)

    def mask(self, listed: str) -> Path | None:
        """The mask that the photo's frame names, if any."""
        if not (name := self._frames[listed].mask_path):
            return None
        path = self._path.parent / name.replace("\\", "/")
        for candidate in (path, self._path.parent / "masks" / path.name):
            if candidate.is_file():
                return candidate
        raise InputError(f"{self._path}: the mask {name} is missing, so what it hides would be trained on.")

    def read_points(self) -> tuple[Tensor, Tensor]:
        """Returns the 3D points' positions [P,3] and colours [P,3].

        They come from the PLY that the file names, or else from nerfstudio's COLMAP model. With neither, P is 0.
        """
        named, model = self._file.ply_file_path, self._path.parent / "colmap/sparse/0"
        cloud = self._path.parent / (named or "points3d.ply").replace("\\", "/")
        if cloud.is_file():
            return ply.read_points(cloud)
        if named:
            log.warning("%s: its point cloud, %s, is missing.", self._path, named)
        if self._file.applied_transform is None:
            return torch.empty(0, 3), torch.empty(0, 3)
        positions, colors = colmap.read_points(model)
        applied = _square(self._file.applied_transform)
        return positions @ applied[:3, :3].T + applied[:3, 3], colors


def _viewmat(rows: list[tuple[float, float, float, float]] | None) -> Tensor | None:
    if rows is None:
        return None
    pose = _square(rows) * torch.tensor([1, -1, -1, 1])
    # Tools that rescale a scene often scale the rotations too. That would change every depth, and so is undone.
    pose[:3, :3] /= pose[:3, :3].det().abs() ** (1 / 3)
    viewmat, singular = torch.linalg.inv_ex(pose)
    return None if singular else viewmat.contiguous()


def _focal(side: int, angle: float | None) -> float:
    return side / 2 / math.tan(angle / 2) if angle else 0.0


def _square(rows: list[tuple[float, float, float, float]]) -> Tensor:
    return torch.tensor([*rows[:3], (0, 0, 0, 1)], dtype=torch.float64)
