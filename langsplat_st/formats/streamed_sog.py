"""PlayCanvas's streamed SOG: a lod-meta.json, and many SOG folders that each hold part of one level of detail."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from langsplat_st.formats import comments, limits, sog
from langsplat_st.formats.neighbours import beside
from langsplat_st.geometry.splats import Splats, concatenated
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import parsed, shaped

log = logging.getLogger(__name__)

MANIFEST = "lod-meta.json"


class _Range(BaseModel):
    file: NonNegativeInt
    count: NonNegativeInt


class _Node(BaseModel):
    children: list["_Node"] = []
    lods: dict[NonNegativeInt, _Range] = {}


class _Manifest(BaseModel):
    filenames: list[str]
    tree: _Node
    environment: str | None = None  # a far background, which all levels share
    model: str = ""
    comments: tuple[str, ...] = ()


def read(path: Path, lod: int | None = None) -> Splats:
    """Reads one level of detail: `lod`, where 0 is the finest, or else the finest whose files are all present."""
    manifest = path / MANIFEST if path.is_dir() else path
    try:
        meta = shaped(_Manifest, parsed(manifest.read_bytes()))
    except InputError as error:
        raise InputError(f"{MANIFEST} does not list the parts of a streamed SOG ({error})") from error
    levels: dict[int, list[_Range]] = defaultdict(list)
    for node in (nodes := [meta.tree]):
        nodes += node.children
        for level, part in node.lods.items():
            levels[level].append(part)
    if not levels or any(part.file >= len(meta.filenames) for parts in levels.values() for part in parts):
        raise InputError(
            f"{MANIFEST} is damaged: it lists no levels, or refers to a file that it does not name"
        )
    files = {
        level: [meta.filenames[i] for i in sorted({p.file for p in levels[level]})]
        for level in sorted(levels)
    }
    missing = {
        level: [n for n in names if not (manifest.parent / n).is_file()] for level, names in files.items()
    }
    whole = [level for level in files if not missing[level]]
    if not whole:
        raise InputError(
            f"no level of this streamed SOG is whole; the coarsest lacks {missing[max(files)][0]}"
        )
    if lod is not None and lod not in whole:
        raise InputError(f"level {lod} is not all here. `lod` can be {', '.join(map(str, whole))}")
    chosen = whole[0] if lod is None else lod
    if lod is None and chosen != min(files):
        log.info("%s: reading level of detail %d, the finest that is all here.", path, chosen)
    limits.require_count(sum(part.count for part in levels[chosen]))
    has_background = meta.environment and (manifest.parent / meta.environment).is_file()
    names = [*files[chosen], *([str(meta.environment)] if has_background else [])]
    splats = concatenated([sog.read(beside(manifest, name)) for name in names])
    texts, is_antialiased = (
        meta.comments or splats.comments,
        splats.antialiased or meta.model == "antialiased",
    )
    return replace(splats, antialiased=is_antialiased, up=comments.declared_up(texts), comments=texts)
