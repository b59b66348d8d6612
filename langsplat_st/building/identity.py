"""Keeps a build from replacing the scene of another source. Rebuilding the same source needs no permission."""

from collections.abc import Mapping
from pathlib import Path

import torch

from langsplat_st.capture.footage import Footage
from langsplat_st.geometry import Camera, Splats
from langsplat_st.scene import storage
from langsplat_st.support.errors import InputError


def require_same_source(folder: Path, source: Splats | Mapping[str, Camera] | Footage, poses: Path) -> None:
    """Raises InputError if `folder` has a scene that was not built from `source`.

    Sources are compared by content, since most splat files are named point_cloud.ply. A bare splat file is known by its
    Gaussians, a capture by its poses, and unposed footage by having poses in the folder `poses`.
    """
    try:
        header = storage.read_header(folder)
    except InputError:  # there is no scene yet, or a damaged one that a rebuild repairs
        return
    if isinstance(source, Splats):
        same = header.origin.coverage is not None and storage.has_geometry_of(folder, source)
    elif isinstance(source, Footage):
        same = source.is_posed_in(poses)
    else:
        shared = [(camera, header.cameras[name]) for name, camera in source.items() if name in header.cameras]
        alike = [torch.allclose(new.position, old.position, rtol=1e-4, atol=1e-9) for new, old in shared]
        same = 2 * sum(alike) > len(alike)
    if not same:
        raise InputError(
            f"{folder}: this scene was built from another source ({header.origin.source}). Choose another folder, "
            "or replace the scene with `overwrite=True`."
        )
