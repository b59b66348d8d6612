"""Writes an inventory as a table, thumbnails and a numbered floor plan."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from langsplat_st.exporting.plan import Plan
from langsplat_st.exporting.thumbnails import SIDE, thumbnail
from langsplat_st.scene import Scene
from langsplat_st.support.lengths import length_text
from langsplat_st.support.progress import Progress
from langsplat_st.support.safe_writes import WriteBatch, require_writable
from langsplat_st.support.spreadsheets import formula_escaped
from langsplat_st.things.thing import Thing

TABLE, PLAN, THUMBNAILS = "inventory.csv", "floor_plan.png", "thumbnails"
_COLUMNS = (
    "id",
    "name",
    "score",
    "x",
    "y",
    "z",
    "length",
    "width",
    "height",
    "gaussians",
    "thumbnail",
    "doubtful",
    "rests_on",
    "room",
    "length_m",
    "width_m",
    "height_m",
    "metres_are",
)
_THUMBNAIL_IN_ROW = re.compile(rb"(?m)^(\d+),.*,%b/\1\.jpg(?:,.*)?\r?$" % THUMBNAILS.encode())
_LENGTH_DIGITS = 5


def require_free(folder: Path, overwrite: bool) -> None:
    for path in (folder / TABLE, folder / PLAN, folder / THUMBNAILS / "1.jpg"):
        require_writable(path, overwrite)


def write_inventory(
    scene: Scene, things: Sequence[Thing], folder: Path, progress: Progress, overwrite: bool
) -> None:
    """Either all the files are written or none. Thumbnails of an earlier inventory are removed."""
    paths = [folder / THUMBNAILS / f"{thing.id}.jpg" for thing in things]
    for path in paths:
        require_writable(path, overwrite)
    earlier = _earlier_thumbnails(folder) if overwrite else set()
    with WriteBatch(overwrite) as batch:
        for done, (thing, path) in enumerate(zip(things, paths, strict=True), 1):
            with batch.file(path) as partial:
                thumbnail(scene, thing).save(partial, quality=88)
            progress("Drawing thumbnails", done / len(things), "")
        with batch.file(folder / PLAN) as partial:
            Plan(scene, things).numbered().save(partial)
        with (
            batch.file(folder / TABLE) as partial,
            partial.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            csv.writer(file).writerows([_COLUMNS, *(_row(scene, thing) for thing in things)])
    for path in earlier - set(paths):
        path.unlink(missing_ok=True)


def _earlier_thumbnails(folder: Path) -> set[Path]:
    """The thumbnails that the folder's table lists, unless other pictures have taken their names since."""
    ids = _THUMBNAIL_IN_ROW.findall((folder / TABLE).read_bytes()) if (folder / TABLE).is_file() else []
    return set(filter(_is_thumbnail, (folder / THUMBNAILS / f"{number.decode()}.jpg" for number in ids)))


def _is_thumbnail(path: Path) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["JPEG"]) as image:
        return max(image.size) == SIDE and not image.getexif()
    return False


def _row(scene: Scene, thing: Thing) -> list[object]:
    lengths, extent = [*thing.center.tolist(), *thing.size.tolist()], float(thing.size.max())
    return [
        thing.id,
        formula_escaped(thing.name),
        round(thing.score, 4),
        *(length_text(value, extent, _LENGTH_DIGITS) for value in lengths),
        len(thing.gaussians),
        f"{THUMBNAILS}/{thing.id}.jpg",
        "yes" if thing.doubtful else "no",
        formula_escaped(f"{support.name} #{support.id}") if (support := thing.rests_on) else "",
        formula_escaped(thing.room or ""),
        *(f"{scene.scale * side:.3f}" if scene.scale else "" for side in thing.size.tolist()),
        "estimated" if scene.scale_is_estimate else "set" if scene.scale else "",
    ]
