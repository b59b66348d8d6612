"""A scene's floor plan, with its walls, the names of its rooms, a scale bar, and a mark for each thing."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from langsplat_st.scene import Scene
from langsplat_st.things.rooms import Room
from langsplat_st.things.thing import Thing
from langsplat_st.views.floor_plan import FloorPlan

MARK = 30  # the width of a thing's mark, in pixels
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
_TEXT = 22  # pixels high
_INK, _RED = "#1c2333", "#d62718"
_WALL_CELLS = 4  # of a storey's map: a room's edge is a wall if one is this near

Box = tuple[float, float, float, float]


class Plan:
    """`image` has all but the marks. `marks` [T,2] are their centres, of which no two are closer than `MARK`."""

    def __init__(self, scene: Scene, things: Sequence[Thing]) -> None:
        rooms, centres = scene.rooms, [thing.middle for thing in things]
        corners = [corner for room in rooms for corner in room.outline]
        along = rooms[0].storey.map.axes[0] if rooms else None
        # A tree that is seen through a window must not shrink the rooms. Its mark goes to the picture's edge.
        self._view = FloorPlan(scene.renderer, scene.up, scene.cameras.values(), corners or centres, along)
        self.image, self._things = self._view.image.copy(), things
        # The picture shows the highest storey that is not cut away.
        storeys = [r.storey for r in rooms if r.storey.floor.origin @ scene.up < self._view.top]
        shown = max(storeys, key=lambda storey: float(storey.floor.origin @ scene.up), default=None)
        draw, rooms = ImageDraw.Draw(self.image), [room for room in rooms if room.storey is shown]
        for room in rooms:
            self._draw_walls(draw, room)
        taken = [self._draw_bar(draw, scene)]
        for room in sorted(rooms, key=lambda room: room.area):
            taken.append(_written(draw, self._view.pixels_of(room.middle), room.name, "mm", taken))
        self._spots = np.array([self._view.pixels_of(centre) for centre in centres]).reshape(-1, 2)
        self.marks = spread_out(self._spots, self.image.size, taken)
        for spot, mark in zip(self._spots.tolist(), self.marks.tolist(), strict=True):
            draw.line((*spot, *mark), _RED, 2)

    def numbered(self) -> Image.Image:
        image, font = self.image.copy(), ImageFont.truetype(_FONT, 13)
        draw = ImageDraw.Draw(image)
        for thing, mark in zip(self._things, self.marks.tolist(), strict=True):
            draw.circle(mark, MARK / 2 - 1, "white", _RED, 2)
            draw.text(mark, str(thing.id), "black", font, "mm")
        return image

    def _draw_walls(self, draw: ImageDraw.ImageDraw, room: Room) -> None:
        """A wall is a thick line, and a door or an open side a thin one."""
        cells = room.storey.map
        is_wall = ndimage.binary_dilation(room.storey.walls, iterations=_WALL_CELLS)
        for start, end in pairwise([*room.outline, room.outline[0]]):
            points = start.lerp(
                end, torch.linspace(0, 1, 2 + int((end - start).norm() / cells.pitch))[:, None]
            )
            pixels = self._view.pixels_of(points)
            draw.line((*pixels[0], *pixels[-1]), _INK, 2)
            for ends, is_solid in zip(pairwise(pixels), cells.under(is_wall, points), strict=False):
                if is_solid:
                    draw.line((*ends[0], *ends[1]), _INK, 8)
                    draw.circle(ends[0], 3.5, _INK)

    def _draw_bar(self, draw: ImageDraw.ImageDraw, scene: Scene) -> Box:
        per_pixel = self._view.pitch * (scene.scale or 1)
        longest = per_pixel * self.image.width / 5
        power = 10 ** math.floor(math.log10(longest))
        length, y = max(step * power for step in (1, 2, 5) if step * power <= longest), self.image.height - 24
        words = f"{length:g} m" if scene.scale else f"{length:g} of the file's units"
        words = f"about {words} (estimated)" if scene.scale_is_estimate else words
        draw.rectangle((20, y, 24 + length / per_pixel, y + 11), _INK, "white", 2)
        left, top, right, _ = _written(draw, (22, y - 4), words, "ld", [])
        return left, top, max(right, 24 + length / per_pixel), self.image.height


def _written(
    draw: ImageDraw.ImageDraw, place: Sequence[float], text: str, anchor: str, taken: list[Box]
) -> Box:
    """Writes a text, a line or two lower or higher if one of the boxes `taken` is in its way."""
    font = ImageFont.truetype(_FONT, _TEXT)
    for lines in (0, 1, -1, 2, -2):
        at = place[0], place[1] + 1.3 * _TEXT * lines
        box = left, top, right, bottom = draw.textbbox(at, text, font, anchor, stroke_width=3)
        if not any(left < x1 and x0 < right and top < y1 and y0 < bottom for x0, y0, x1, y1 in taken):
            break
    draw.text(at, text, _INK, font, anchor, stroke_width=3, stroke_fill="white")
    return box


def spread_out(spots: np.ndarray, size: tuple[int, int], taken: Sequence[Box]) -> np.ndarray:
    """For each of the spots [T,2] in turn, the nearest place in a picture that is clear of boxes and earlier marks."""
    places = np.stack(np.meshgrid(*(np.arange(MARK / 2, side - MARK / 2, 4) for side in size)), 2).reshape(
        -1, 2
    )
    for left, top, right, bottom in taken:
        places = places[
            (
                (places < (left - MARK / 2, top - MARK / 2))
                | (places > (right + MARK / 2, bottom + MARK / 2))
            ).any(1)
        ]
    marks, (x, y) = spots.astype(float), places.T.astype(np.float32)
    for mark in marks if len(x) else ():
        nearest = ((x - mark[0]) ** 2 + (y - mark[1]) ** 2).argmin()
        mark[:] = x[nearest], y[nearest]
        if (is_free := (x - x[nearest]) ** 2 + (y - y[nearest]) ** 2 >= MARK**2).any():
            x, y = x[is_free], y[is_free]
    return marks
