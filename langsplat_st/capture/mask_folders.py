"""Finds each photo's mask by its name, and reports the masks that belong to no photo."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

from langsplat_st.capture.masks import read_mask
from langsplat_st.capture.photo_folders import PHOTO_SUFFIXES, files_in, is_visible, view_name
from langsplat_st.capture.unposed_photos import photos_in
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

_SUFFIXES = (*PHOTO_SUFFIXES, ".pgm", ".pbm", ".gif")
_NOTES = (".db", ".ini", ".txt", ".json", ".md")  # files that are not meant as masks, wherever they lie
# Folders such as sky_masks and object_masks are not among these, because their black may mean anything.
_MASK_FOLDER = re.compile(r"(?i)(images?[_-])?masks?(_[248])?")
_MASK_WORD = re.compile(r"(?i:masks?)(?![a-z])")
_MARK = re.compile(r"^masks?[._ -]|[._ -]masks?$")


def find_masks(capture: Path, named: Mapping[Path, Path | None]) -> dict[Path, Path]:
    """The mask of each photo that has one. `named` has every photo, with the mask that its pose file names, or None."""
    finder = _MaskFinder(capture.absolute())
    masks = {photo: mask for photo in named if (mask := named[photo] or finder.find(photo.absolute()))}
    if unused := _unused(capture.absolute(), {photo.absolute() for photo in named}, masks):
        example = next(iter(named))
        log.warning(
            "%d masks match no photo, and are not used, such as %s. The mask of %s would be masks/%s.png.",
            len(unused),
            Path(unused[0].parent.name, unused[0].name),
            example.name,
            example.stem,
        )
    if not masks:
        return {}
    if len(masks) == len(named) and not any(read_mask(mask, photo).any() for photo, mask in masks.items()):
        raise InputError(
            f"{next(iter(masks.values())).parent}: the masks are all black, so they hide every pixel. Black marks what "
            "to ignore, and any other colour what to keep."
        )
    log.info("%d of the %d photos have masks. Their black pixels are ignored.", len(masks), len(named))
    return masks


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _subject(mask: Path) -> str:
    """The name of the photo that a mask is named after, without its extension."""
    return view_name(_MARK.sub("", _folded(mask.stem)))


class _MaskFinder:
    def __init__(self, capture: Path) -> None:
        self._capture = capture
        self._mask_folders = cache(
            lambda parent: sorted(path for path in parent.glob("*/") if _MASK_FOLDER.fullmatch(path.name))
        )
        self._by_stem = cache(
            lambda folder: {_folded(p.stem): p for p in files_in(folder) if p.suffix.lower() in _SUFFIXES}
        )

    def find(self, photo: Path) -> Path | None:
        plain = [_folded(photo.name), _folded(photo.stem)]  # COLMAP's a.jpg.png, and other tools' a.png
        marked = [
            spelling
            for name in plain
            for gap in "._- "
            for word in ("mask", "masks")
            for spelling in (f"{name}{gap}{word}", f"{word}{gap}{name}")
        ]
        places = [*((folder, plain + marked) for folder in self._folders_for(photo)), (photo.parent, marked)]
        found = (self._by_stem(folder).get(stem) for folder, stems in places for stem in stems)
        return next((mask for mask in found if mask and mask != photo), None)

    def _folders_for(self, photo: Path) -> Iterator[Path]:
        """For images/left/0.jpg: images/left/masks, images/masks/left, masks/left and so on."""
        inside = [parent for parent in photo.parents if parent.is_relative_to(self._capture)]
        for parent in inside or [photo.parent, photo.parent.parent, self._capture]:
            below = photo.parent.relative_to(parent).parts if photo.is_relative_to(parent) else ()
            for folder in self._mask_folders(parent):
                yield from (folder.joinpath(*below), folder.joinpath(*below[1:]))


def _unused(capture: Path, photos: Collection[Path], masks: Mapping[Path, Path]) -> list[Path]:
    """What looks like a mask but is not used, apart from copies of used ones and masks of photos with no pose."""
    folders = {photo.parent for photo in photos}
    others = {path for folder in folders for path in photos_in(folder) if not _MASK_WORD.search(path.name)}
    known = {_folded(photo.stem) for photo in (*masks, *others.difference(photos))}
    known |= set(map(_subject, masks.values()))
    places = {
        capture,
        *folders,
        *(folder.parent for folder in folders if folder.parent.is_relative_to(capture)),
    }
    files = set()
    for path in (path for place in places for path in place.iterdir() if _MASK_WORD.search(path.name)):
        if path.is_dir() and not any(folder.is_relative_to(path) for folder in folders):
            files |= {file for file in path.rglob("*") if file.is_file() and is_visible(file, path.parent)}
        elif path.suffix.lower() in _SUFFIXES and is_visible(path, path.parent):
            files.add(path)
    return sorted(
        file
        for file in files
        if file not in photos and file.suffix.lower() not in _NOTES and _subject(file) not in known
    )
