"""Keeps a build from replacing the scene of another source. Rebuilding the same source needs no permission."""

from collections.abc import Mapping
from pathlib import Path

from langsplat_st.capture.footage import Footage
from langsplat_st.geometry import Camera, Splats
from langsplat_st.scene import storage
from langsplat_st.support.errors import InputError

Views = Mapping[str, Camera] | Footage | None  # None for a splat file alone, whose views are planned


def require_same_source(folder: Path, views: Views, splats: Splats | None, work: Path) -> None:
    """Raises InputError if `folder` has a scene that was not built from these views and splats.

    Sources are compared by content, since most splat files are named point_cloud.ply. `splats` is None if the build
    trains its own. `work` is the folder in which the build keeps poses and trained splats.
    """
    storage.check_writable(folder)
    try:
        header = storage.read_header(folder)
    except InputError:  # there is no scene yet, or a damaged one that a rebuild repairs
        return
    if not _has_views(header, views, work):
        detail = ""
    elif splats is None and not _was_trained(header.origin, work):
        detail = ", whose splats training would replace"
    elif splats is not None and not storage.has_splats(folder, splats):
        detail = ", whose Gaussians differ in shape, colour or properties"
    else:
        return
    raise InputError(
        f"{folder}: this scene was built from another source ({header.origin.source}){detail}. Choose another "
        "folder, or replace the scene with `overwrite=True`."
    )


def _has_views(header: storage.Header, views: Views, work: Path) -> bool:
    if views is None:
        return header.origin.coverage is not None
    if isinstance(views, Footage):
        return views.is_posed_in(work / "poses")
    return storage.have_same_poses(views, header.cameras)


def _was_trained(origin: storage.Origin, work: Path) -> bool:
    return any(work.glob("training/*.ply")) if origin.is_trained is None else origin.is_trained
