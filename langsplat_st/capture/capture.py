"""A capture folder: finds its poses, and pairs them with its photos."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.capture import colmap
from langsplat_st.capture.image_files import read_header
from langsplat_st.capture.mask_folders import find_masks
from langsplat_st.capture.orientation import posed_photo
from langsplat_st.capture.photo_folders import PhotoFinder, view_name
from langsplat_st.capture.photos import Photo
from langsplat_st.capture.transforms import Transforms
from langsplat_st.capture.transparency import transparency_is_a_mask
from langsplat_st.geometry import Camera
from langsplat_st.geometry.offsets import NO_OFFSET, Offset, offset_for
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

# Where poses are looked for, in order. transforms.json comes before colmap/sparse/0 because nerfstudio writes both, and
# its COLMAP model is in a different coordinate frame.
_POSES = (
    "sparse/0",
    "sparse/1",
    "sparse",
    ".",
    "transforms.json",
    "transforms_train.json",
    "colmap/sparse/0",
)

Points = Callable[[], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Capture:
    folder: Path
    # Every posed view, sorted, and keyed by its photo's name without the extension.
    cameras: dict[str, Camera]
    photos: dict[str, Photo]  # only the views whose photo file exists
    read_points: Points  # positions [P,3] and colours [P,3]; P may be 0
    offset: Offset  # cameras and points are relative to this, so that survey coordinates fit in float32


class _View(NamedTuple):
    listed: PurePosixPath  # the photo's name, as the poses give it
    camera: Camera  # with a float64 pose
    found: tuple[Path, bool] | None  # the photo's file, and whether that is a reduced copy
    mask: Path | None = None


def find_poses(folder: Path) -> Path | None:
    """Returns the capture's COLMAP model folder or transforms.json, or None if it has neither."""
    places = (folder / place for place in _POSES)
    return next((place for place in places if place.is_file() or colmap.is_model(place)), None)


def read_capture(folder: Path) -> Capture:
    if not folder.is_dir():
        cause = "this is a file, not a capture folder" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {cause}.")
    poses = find_poses(folder)
    if poses is None:
        raise InputError(f"{folder}: no poses here; expected a COLMAP model in sparse/0, or transforms.json.")
    if poses.is_file():
        return _from_transforms(folder, poses)
    model = colmap.largest_model(poses)
    cameras = colmap.read_cameras(model)
    views = _colmap_views(cameras, PhotoFinder(folder, "images"))
    if not any(view.found for view in views):
        views = _colmap_views(cameras, PhotoFinder(folder, "."))
    return _paired(folder, model, _with_masks(folder, views), partial(colmap.read_points, model))


def from_colmap(folder: Path, model: Path, images: Path, masks: Mapping[str, Path]) -> Capture:
    """A capture whose parts lie apart. `masks` is keyed by the views' names."""
    views = _colmap_views(colmap.read_cameras(model), PhotoFinder(images, "."))
    views = [view._replace(mask=masks.get(view_name(str(view.listed)))) for view in views]
    return _paired(folder, model, views, partial(colmap.read_points, model))


def _colmap_views(cameras: Mapping[str, Camera], finder: PhotoFinder) -> list[_View]:
    return [_View(_posix(listed), camera, finder.find(_posix(listed))) for listed, camera in cameras.items()]


def _with_masks(folder: Path, views: list[_View]) -> list[_View]:
    named = {view.found[0]: view.mask for view in views if view.found}
    masks = find_masks(folder, named) if named else {}
    return [view._replace(mask=masks.get(view.found[0])) if view.found else view for view in views]


def _from_transforms(folder: Path, path: Path) -> Capture:
    transforms = Transforms(path)
    paths = [_posix(listed) for listed in transforms.listed]
    depths = zip(*(p.parts[:-1] for p in paths), strict=False)
    # The number of leading folders that all the paths have in common.
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, depths)))
    base = Path(*paths[0].parts[:shared]) if paths else Path()
    # A transforms.json often holds paths from the machine that made it, so images/ is searched too.
    finders = [PhotoFinder(folder, base), PhotoFinder(folder, "images")]
    views = []
    for listed, full in zip(transforms.listed, paths, strict=True):
        relative = PurePosixPath(*full.parts[shared:])
        found = finders[0].find(relative) or finders[1].find(relative)
        if camera := transforms.camera(listed, read_header(found[0])[:2] if found else None):
            views.append(_View(relative, camera, found, transforms.mask(listed) if found else None))
    return _paired(folder, path, _with_masks(folder, views), transforms.read_points)


def _posix(listed: str) -> PurePosixPath:
    return PurePosixPath(listed.replace("\\", "/"))


def _paired(folder: Path, poses: Path, views: list[_View], read_points: Points) -> Capture:
    offset = offset_for(torch.stack([view.camera.position for view in views])) if views else NO_OFFSET
    shift = torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = shift.new_tensor(offset)

    @cache
    def points() -> tuple[Tensor, Tensor]:
        positions, colors = read_points()
        return (positions - shift[:3, 3]).float(), colors

    cameras, photos = {}, {}
    for listed, camera, found, mask in sorted(views, key=lambda view: str(view.listed)):
        name, camera = view_name(str(listed)), replace(camera, viewmat=(camera.viewmat @ shift).float())
        if name in cameras:
            raise InputError(f"{poses}: two photos would both be the view {name!r}. Rename one of them.")
        if found:
            photos[name] = replace(posed_photo(found[0], camera, points, is_reduced_copy=found[1]), mask=mask)
        cameras[name] = photos[name].camera if found else camera

    missing = [name for name in cameras if name not in photos]
    if not photos:
        example = f", such as {missing[0]}" if missing else ""
        raise InputError(
            f"{poses}: none of the photos that it lists can be found{example}. They belong in {folder / 'images'}."
        )
    if missing:
        log.warning(
            "%d of the %d posed photos are missing, such as %s.", len(missing), len(cameras), missing[0]
        )
    transparent = [photo for photo in photos.values() if read_header(photo.path).has_alpha]
    if transparent and transparency_is_a_mask(transparent, points):
        log.info("The photos' transparent pixels hide parts of the scene, so they are ignored.")
        photos = {name: replace(photo, alpha_is_mask=True) for name, photo in photos.items()}
    return Capture(folder, cameras, photos, points, offset)
