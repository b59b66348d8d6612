"""Divides each storey into rooms, at its walls and narrow passages, and names them after what is in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from langsplat_st.geometry.polygons import outline_of
from langsplat_st.things.household import ROOMS, kind_of
from langsplat_st.things.storeys import Storey
from langsplat_st.things.tree import THING, Tree

# In a storey's heights, which are about 2.6 m:
_LEAST_WIDTH, _LEAST_AREA = 0.25, 0.2  # of a room
_LEAST_WALL = 0.55  # what is shorter, such as a lamp or a column, parts nothing
_WIDEST_DOOR = 0.9  # a wider opening does not part two rooms
_NARROWING = 0.75  # nor does one that is wider than this fraction of either room
_REACH = 0.25  # a thing this far outside every room, as in a cupboard, is in the nearest
_OPEN_AREA = 1.0  # the least area of each half, when an open space is divided by its uses
_CLEAR_USE = 1.5  # the votes that dividing it must gain
_CORRIDOR = 2.2  # a room with no telling thing is a hallway if its area is this many times its width squared
_LEAST_FLOOR = 0.5  # of a room, that must have been seen. A shaft, or a view through a window, has less.
_OPEN_KINDS = ("kitchen", "dining room", "living room")  # armchairs do not make half a bedroom a living room
_KINDS = list(ROOMS)


@dataclass(frozen=True, eq=False)
class Room:
    """A room of a scene.

    Attributes:
        name: Such as "kitchen", or "bedroom 2" if there are several. One with no telling thing in it is a "room".
        area: Of its floor, in the file's units squared.
        outline: Its corners [P,3] on the floor, relative to the `offset` of the scene's splats.
    """

    name: str
    area: float
    outline: Tensor = field(repr=False)
    middle: Tensor = field(repr=False)  # the point of its floor that is farthest from its walls
    storey: Storey = field(repr=False)


class Rooms:
    def __init__(
        self, storeys: Sequence[Storey], tree: Tree, given: Sequence[tuple[Tensor, str]] = ()
    ) -> None:
        """`given` are names that a user has chosen, each with a point in its room."""
        self.storeys, self.rooms, self._maps = storeys, list[Room](), list[np.ndarray]()
        things = np.flatnonzero(tree.kinds == THING)
        centres, votes = torch.from_numpy(tree.boxes[things, 0]), _votes(tree, things)
        for index, storey in enumerate(storeys):
            own, numbers = self._storeys_at(centres) == index, np.zeros_like(storey.walls, np.int32)
            places = storey.map.pixels_of(centres[own]).numpy()
            cell = storey.map.pitch / storey.height
            spaces = _spaces(storey, cell)
            in_space = storey.map.under(_widened(spaces, _REACH / cell), centres[own])
            for space in range(1, spaces.max() + 1):
                is_in = in_space == space
                for mask, name in _by_use(spaces == space, places[is_in], votes[own][is_in], cell):
                    self.rooms.append(_room(name, mask, storey))
                    numbers[mask] = len(self.rooms)
            self._maps.append(_widened(numbers, _REACH / cell))
        chosen = {int(self.numbers_at(point[None])[0]): name for point, name in given}
        names = [chosen.get(number, room.name) for number, room in enumerate(self.rooms, 1)]
        counts, seen = Counter(names), Counter[str]()
        for index in np.argsort([-room.area for room in self.rooms], kind="stable"):
            seen[name := names[index]] += 1
            self.rooms[index] = replace(
                self.rooms[index], name=f"{name} {seen[name]}" if counts[name] > 1 else name
            )

    def numbers_at(self, points: Tensor) -> np.ndarray:
        """For each point [P,3]: its room's place in `rooms`, from 1, or 0 if it is in none."""
        storeys, numbers = self._storeys_at(points), np.zeros(len(points), int)
        for index, (storey, own) in enumerate(zip(self.storeys, self._maps, strict=False)):
            numbers[storeys == index] = storey.map.under(own, points[storeys == index])
        return numbers

    def name_at(self, point: Tensor) -> str | None:
        return self.rooms[number - 1].name if (number := self.numbers_at(point[None])[0]) else None

    def _storeys_at(self, points: Tensor) -> np.ndarray:
        is_above = [(s.floor.heights(points) > -0.05 * s.height).numpy() for s in self.storeys[1:]]
        return sum(is_above, np.zeros(len(points), int))


def _votes(tree: Tree, things: np.ndarray) -> np.ndarray:
    """[T,kinds of room]."""
    telling = {name for kinds in ROOMS.values() for name in kinds}
    kinds = [kind_of(name, telling) or "" for name in tree.names[things]]
    votes = np.array([[ROOMS[room].get(kind, 0) for room in _KINDS] for kind in kinds]).reshape(
        -1, len(_KINDS)
    )
    return votes * np.sqrt(tree.scores[things, None])


def _spaces(storey: Storey, cell: float) -> np.ndarray:
    """[H,W]: a number from 1 for each walled space, or 0. `cell` is a pixel's side, in the storey's heights."""
    from skimage.segmentation import watershed  # which takes a while

    pieces = ndimage.label(storey.partitions, np.ones((3, 3)))[0]
    lengths = np.array([0, *(max(s.stop - s.start for s in box) for box in ndimage.find_objects(pieces))])
    is_free = storey.indoors & (lengths[pieces] * cell < _LEAST_WALL)
    widths = 2 * cell * ndimage.distance_transform_edt(np.pad(is_free, 1))[1:-1, 1:-1]
    peaks = ndimage.label((widths == ndimage.maximum_filter(widths, 5)) & (widths > _LEAST_WIDTH))[0]
    basins = watershed(-widths, peaks, mask=is_free)
    widest, groups = ndimage.maximum(widths, basins, np.arange(basins.max() + 1)), np.arange(basins.max() + 1)
    pairs = [
        np.stack([a[meet], b[meet], np.minimum(u, v)[meet]], 1)
        for a, b, u, v in (
            (basins[1:], basins[:-1], widths[1:], widths[:-1]),
            (basins.T[1:], basins.T[:-1], widths.T[1:], widths.T[:-1]),
        )
        for meet in [(a != b) & (a > 0) & (b > 0)]
    ]
    areas = np.bincount(basins.ravel()) * cell**2
    passes = sorted(np.concatenate(pairs).tolist(), key=lambda each: -each[2])
    for is_last in (False, True):
        for first, second, width in passes:
            a, b = groups[int(first)], groups[int(second)]
            is_open = width > min(_WIDEST_DOOR, _NARROWING * min(widest[a], widest[b]))
            if a != b and (min(areas[a], areas[b]) < _LEAST_AREA if is_last else is_open):
                groups[groups == b], widest[a], areas[a] = a, max(widest[a], widest[b]), areas[a] + areas[b]
    floors = np.bincount(groups[basins].ravel(), storey.floored.ravel(), len(groups)) * cell**2
    groups[((areas < _LEAST_AREA) | (floors < _LEAST_FLOOR * areas))[groups]] = 0
    return np.unique(groups, return_inverse=True)[1][basins]


def _by_use(
    mask: np.ndarray, places: np.ndarray, votes: np.ndarray, cell: float
) -> Iterator[tuple[np.ndarray, str]]:
    """Names a space. An open one with a kitchen at one end and a sofa at the other is cut between them."""
    best, cut = _CLEAR_USE + votes.sum(0).max(), None
    may_divide = _KINDS[votes.sum(0).argmax()] in _OPEN_KINDS
    for axis, coordinates in enumerate(
        np.ogrid[: mask.shape[0], : mask.shape[1]][::-1] if may_divide else ()
    ):
        profile, order = mask.sum(axis), np.argsort(places[:, axis], kind="stable")
        before, areas = votes[order].cumsum(0), np.cumsum(profile) * cell**2
        for line in np.flatnonzero((areas > _OPEN_AREA) & (areas[-1] - areas > _OPEN_AREA)):
            count = np.searchsorted(places[order, axis], line + 1)
            if 0 < count < len(places):
                # Of the lines that part the same things, a short one that keeps clear of them is best.
                clearance = np.abs(places[votes.any(1), axis] - line).min(initial=1 / cell) * cell
                merit = before[count - 1].max() + (before[-1] - before[count - 1]).max()
                if (merit := merit + 0.3 * clearance - 0.2 * profile[line] * cell) > best - 0.5:
                    best, cut = merit + 0.5, (coordinates <= line, places[:, axis] < line + 1)
    if cut:
        yield from _by_use(mask & cut[0], places[cut[1]], votes[cut[1]], cell)
        yield from _by_use(mask & ~cut[0], places[~cut[1]], votes[~cut[1]], cell)
    elif votes.sum(0).max(initial=0) >= 1:
        yield mask, _KINDS[votes.sum(0).argmax()]
    else:
        width = 2 * ndimage.distance_transform_edt(np.pad(mask, 1)).max()
        yield mask, "hallway" if mask.sum() > _CORRIDOR * width**2 else "room"


def _room(name: str, mask: np.ndarray, storey: Storey) -> Room:
    corners = outline_of(ndimage.maximum_filter(mask, 3))
    depths = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    deep = np.argwhere(depths > 0.9 * depths.max())
    middle = deep[np.square(deep - deep.mean(0)).sum(1).argmin(), ::-1]
    area = float(mask.sum()) * storey.map.pitch**2
    return Room(name, area, storey.map.points_at(corners), storey.map.points_at(middle), storey)


def _widened(numbers: np.ndarray, pixels: float) -> np.ndarray:
    """Gives each 0 the nearest other number, if that is within so many pixels."""
    gaps, nearest = ndimage.distance_transform_edt(numbers == 0, return_indices=True)
    return numbers[tuple(nearest)] * (gaps <= pixels)
