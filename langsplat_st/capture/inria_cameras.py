"""The cameras.json that the original 3DGS trainer, and so LangSplat, writes."""

from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, RootModel
from torch import Tensor

from langsplat_st.capture.lost_poses import valid_poses
from langsplat_st.capture.photo_folders import view_name
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.offsets import NO_OFFSET, Offset
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import AnyNumber, read_json, validated

_Vector = tuple[AnyNumber, AnyNumber, AnyNumber]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    img_name: str
    width: PositiveInt
    height: PositiveInt
    position: _Vector  # `position` and `rotation` form the camera-to-world transform
    rotation: tuple[_Vector, _Vector, _Vector]
    fx: PositiveFloat
    fy: PositiveFloat


def read_cameras(path: Path, offset: Offset = NO_OFFSET) -> dict[str, Camera]:
    """Returns the cameras sorted by name. The 3DGS trainer assumes a centred principal point and no distortion."""
    entries, cameras = _entries(path), {}
    for name, viewmat in valid_poses(
        {name: _viewmat(e, offset) for name, e in entries.items()}, path
    ).items():
        entry = entries[name]
        K = intrinsics(entry.fx, entry.fy, entry.width / 2, entry.height / 2)
        cameras[name] = Camera(viewmat.float(), K, entry.width, entry.height)
    return cameras


def listed_views(path: Path) -> list[str]:
    """The sorted names of all the views, including those whose pose is not valid."""
    return list(_entries(path))


def _entries(path: Path) -> dict[str, _Entry]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    entries = validated(RootModel[list[_Entry]], read_json(path), path).root
    if not entries:
        raise InputError(f"{path}: it lists no cameras.")
    return {view_name(entry.img_name): entry for entry in sorted(entries, key=lambda entry: entry.img_name)}


def _viewmat(entry: _Entry, offset: Offset) -> Tensor:
    viewmat = torch.eye(4, dtype=torch.float64)
    viewmat[:3, :3] = viewmat.new_tensor(entry.rotation).T
    viewmat[:3, 3] = -viewmat[:3, :3] @ (viewmat.new_tensor(entry.position) - viewmat.new_tensor(offset))
    return viewmat
