"""The cameras.json that the original 3DGS trainer, and so LangSplat, writes."""

from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, RootModel

from langsplat_st.capture.photo_folders import view_name
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.offsets import NO_OFFSET, Offset
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated

_Vector = tuple[float, float, float]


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
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    cameras = {}
    for entry in sorted(
        validated(RootModel[list[_Entry]], read_json(path), path).root, key=lambda e: e.img_name
    ):
        viewmat = torch.eye(4, dtype=torch.float64)
        viewmat[:3, :3] = viewmat.new_tensor(entry.rotation).T
        viewmat[:3, 3] = -viewmat[:3, :3] @ (viewmat.new_tensor(entry.position) - viewmat.new_tensor(offset))
        K = intrinsics(entry.fx, entry.fy, entry.width / 2, entry.height / 2)
        cameras[view_name(entry.img_name)] = Camera(viewmat.float(), K, entry.width, entry.height)
    if not cameras:
        raise InputError(f"{path}: it lists no cameras.")
    return cameras
