"""Writes an inventory as an Excel workbook: the things by room, and how many there are of each."""

from collections import Counter
from io import BytesIO
from pathlib import Path

import xlsxwriter
from PIL import ImageOps

from langsplat_st.exporting.models import units_of
from langsplat_st.exporting.thumbnails import photo_of, thumbnail
from langsplat_st.scene import Scene
from langsplat_st.support.progress import Progress

_PICTURE = (160, 120)  # pixels in the sheet. The file has twice as many.
_UNITS = {"metres": "m", "estimated metres": "m, estimated"}


def write_workbook(scene: Scene, path: Path, progress: Progress) -> None:
    things = sorted(scene.inventory(), key=lambda t: (t.room is None, t.room or "", t.name.casefold(), t.id))
    unit, scale, file = _UNITS.get(units_of(scene), "file's units"), scene.scale or 1, BytesIO()
    # Whatever a name looks like, it stays text.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(file, options) as book:
        bold = book.add_format({"bold": True, "bottom": 1, "text_wrap": True})
        plain = book.add_format({"valign": "vcenter", "text_wrap": True})
        length = book.add_format({"valign": "vcenter", "num_format": "0.00" if scene.scale else "General"})

        def sheet(
            name: str, widths: dict[str, int], rows: list[list[object]]
        ) -> xlsxwriter.worksheet.Worksheet:
            made = book.add_worksheet(name)
            made.write_row(0, 0, widths, bold)
            for column, width in enumerate(widths.values()):
                made.set_column_pixels(column, column, width)
            for row, values in enumerate(rows, 1):
                for column, value in enumerate(values):
                    write = made.write_string if isinstance(value, str) and value else made.write
                    write(row, column, value, length if isinstance(value, float) else plain)
            made.freeze_panes(1, 0)
            made.autofilter(0, 0, len(rows), len(widths) - 1)
            return made

        photos = [photo_of(scene, thing) for thing in things]
        sizes = dict.fromkeys((f"{side} ({unit})" for side in ("Length", "Width", "Height")), 110)
        columns = {"Room": 130, "Name": 180, "Id": 50, "Picture": _PICTURE[0] + 6, **sizes}
        rows: list[list[object]] = [
            [
                *(thing.room, thing.name, thing.id, None),
                *(float(f"{scale * side:.4g}") for side in thing.size.tolist()),
                f"{support.name} #{support.id}" if (support := thing.rests_on) else None,
                "yes" if thing.doubtful else "no",
                "photo" if photo else "render",
            ]
            for thing, photo in zip(things, photos, strict=True)
        ]
        listed = sheet("Things", columns | {"Rests on": 150, "Doubtful": 90, "Picture is a": 110}, rows)
        for row, (thing, photo) in enumerate(zip(things, photos, strict=True), 1):
            picture = photo or thumbnail(scene, thing, 2 * _PICTURE[0])
            ImageOps.pad(picture, (2 * _PICTURE[0], 2 * _PICTURE[1]), color="white").save(
                jpeg := BytesIO(), "JPEG"
            )
            listed.set_row_pixels(row, _PICTURE[1] + 6)
            placing = {"x_scale": 0.5, "y_scale": 0.5, "x_offset": 3, "y_offset": 3, "object_position": 1}
            listed.insert_image(
                row, 3, f"{thing.id}.jpg", placing | {"image_data": jpeg, "description": thing.name}
            )
            progress("Drawing thumbnails", row / len(things), "")

        counts = Counter((thing.room, thing.name) for thing in things)
        sheet(
            "Counts",
            {"Room": 130, "Name": 180, "Count": 80},
            [[*key, count] for key, count in counts.items()],
        )
        in_room, area = (
            Counter(thing.room for thing in things),
            unit.replace("m", "m²", 1).replace("units", "units²"),
        )
        rooms = [
            [room.name, in_room[room.name], float(f"{room.area * scale**2:.3g}")] for room in scene.rooms
        ]
        sheet("Rooms", {"Room": 130, "Things": 80, f"Floor area ({area})": 200}, rooms)
    path.write_bytes(file.getvalue())
