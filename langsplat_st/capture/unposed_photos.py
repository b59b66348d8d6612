"""Tells photos from the masks, depth maps and such that lie with them, where no pose file lists the photos."""

import re
from pathlib import Path

from langsplat_st.capture.image_files import opened_image
from langsplat_st.capture.photo_folders import images_in, is_visible

# A word that marks a file or a folder as made from the photos, as in object_masks, monoDepth or p0.normal.png.
_EXTRA = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:mono|gt)?(?:mask|masked|depth|normal|seg|segmentation|semantic|instance|conf|confidence|disp|disparity"
    r"|matte|alpha|label|annotation|flow|thumb|thumbnail|preview)(?:_?(?:map|image))?s?)(?![a-z])"
)
_REDUCED_COPIES = re.compile(r"(?i)images_\d+")


def photos_in(folder: Path) -> list[Path]:
    """A folder's photos, sorted, without the extras that are named after them."""
    pieces = {path: _EXTRA.split(path.stem) for path in images_in(folder)}
    plain = {path for path in pieces if len(pieces[path]) == 1}
    names = {name for path in plain for name in _names(path)}

    def is_extra(path: Path) -> bool:
        rest = {piece.strip("._- ") for piece in pieces[path]}
        return rest == {""} or bool(rest & names)

    return [path for path in pieces if path in plain or not is_extra(path)]


def photos_under(folder: Path) -> list[Path]:
    """The photos in a folder and its subfolders, such as one for each camera of a rig.

    A subfolder holds extras if its name is only a word such as "depth". It also does if its pictures are named like the
    photos of another folder, and either it has such a word in its name, or they have one channel and the photos more.
    """
    inner = sorted(
        path for pattern in ("*/", "*/*/") for path in folder.glob(pattern) if is_visible(path, folder)
    )
    parts = {path: path.relative_to(folder).parts for path in (folder, *inner)}
    found = {
        path: photos
        for path in parts
        if not any(_EXTRA.fullmatch(part) or _REDUCED_COPIES.fullmatch(part) for part in parts[path])
        and (photos := photos_in(path))
    }
    if len(found) > 1:
        marked = {path for path in found if any(map(_EXTRA.search, parts[path]))}
        found = _without_twins(found, marked)
        found = _without_twins(found, {path for path, photos in found.items() if _has_one_channel(photos[0])})
    return [photo for photos in found.values() for photo in photos]


def _without_twins(found: dict[Path, list[Path]], suspects: set[Path]) -> dict[Path, list[Path]]:
    """Leaves out each suspect folder that has a picture named like one in a folder that is not suspect."""
    names = {path: {name for photo in photos for name in _names(photo)} for path, photos in found.items()}
    trusted = {name for path in found if path not in suspects for name in names[path]}
    return {
        path: photos for path, photos in found.items() if not (path in suspects and names[path] & trusted)
    }


def _names(image: Path) -> set[str]:
    """What an extra may have in common with its photo. For depth_12.png and frame_12.jpg, it is only the number."""
    return {image.name, image.stem, image.name.partition(".")[0], *re.findall(r"\d+", image.stem)[-1:]}


def _has_one_channel(path: Path) -> bool:
    with opened_image(path) as image:
        return len(image.getbands()) == 1
