"""A part of a picture, from which several masks are embedded in one pass of the image model."""

from typing import NamedTuple


class Tile(NamedTuple):
    box: tuple[int, ...]  # x0, y0, x1, y1 in a picture; the last two are just past its end
    masks: list[int]  # those of the picture's masks to embed from this tile
