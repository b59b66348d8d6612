"""Reads cameras that come with no photos."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from langsplat_st.capture import colmap, inria_cameras
from langsplat_st.capture.capture import find_poses
from langsplat_st.capture.photo_folders import view_name
from langsplat_st.capture.transforms import Transforms
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.offsets import NO_OFFSET, Offset
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json


def load_cameras(path: str | PathLike[str], splats: Splats | None = None) -> dict[str, Camera]:
    """Reads cameras. It needs no photos.

    Args:
        path: A cameras.json, a transforms.json, the folder of a COLMAP model, or a folder that has one of those.
        splats: The splats that the cameras show. They are needed only if they have an `offset`, as a survey does. The
            cameras are then made relative to it.

    Returns:
        The cameras, by their photos' names without the extension.

    Raises:
        InputError: If the path holds no cameras.
    """
    return read_cameras(Path(path), NO_OFFSET if splats is None else splats.offset)


def read_cameras(path: Path, offset: Offset) -> dict[str, Camera]:
    """The cameras of a cameras.json, a transforms.json or a COLMAP model, relative to `offset`."""
    poses = find_poses(path) if path.is_dir() else path
    if poses is None or not poses.exists():
        raise InputError(
            f"{path}: expected a cameras.json, a transforms.json or the folder of a COLMAP model."
        )
    if poses.is_dir():
        listed = colmap.read_cameras(colmap.largest_model(poses))
    elif isinstance(read_json(poses), list):
        return inria_cameras.read_cameras(poses, offset)
    else:
        file = Transforms(poses)
        listed = {name: camera for name in file.listed if (camera := file.camera(name, None))}
    if not listed:
        raise InputError(f"{poses}: it has no camera with a width and a height.")
    shift = torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = shift.new_tensor(offset)
    return {
        view_name(name): replace(camera, viewmat=(camera.viewmat @ shift).float())
        for name, camera in listed.items()
    }
