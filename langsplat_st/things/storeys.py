"""The storeys of a building: the heights of their floors and ceilings, and maps of their walls."""

from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.geometry.flats import Flat, flat_of
from langsplat_st.things.tree import SURFACE, THING, Tree
from langsplat_st.views.overhead import Overhead

_CELLS_HIGH, _MOST_CELLS = 40, 600  # the cells of a map in a storey's height, and along its longer side
_LEAST_SHARE = 0.25  # of the largest floor or ceiling, for another to be a storey's
# In a storey's heights: the band above the doors, where only walls part rooms; and that of a walker's head.
_LINTELS, _HEADS = (0.8, 0.93), (0.45, 0.7)
_THICKEST = 0.35  # of a wall, in a storey's heights


class Storey:
    def __init__(
        self, splats: Splats, names: np.ndarray, floor: Flat, along: Tensor, height: float, has_ceiling: bool
    ) -> None:
        """`names` [N] is 1, 2, 3 or 4 for a Gaussian of a floor, a wall, a ceiling or a thing. Walls run `along`."""
        self.floor, self.height, self.has_ceiling = floor, height, has_ceiling
        self._splats, self._names, up = splats, names, torch.tensor(splats.up)
        self._rises = floor.heights(splats.means).numpy() / height
        self._is_small = np.maximum.reduce([*splats.scales.numpy().T]) < 0.25 * height
        axes, origin = torch.stack([along, torch.linalg.cross(along, up), up]), floor.origin
        shell = splats.means[torch.from_numpy((names > 0) & (names < 4) & self._within((-0.2, 1.2)))]
        places = (shell[:: len(shell) // 20_000 + 1] - origin) @ axes[:2].T
        corners = places.quantile(torch.tensor([0.0005, 0.9995]), dim=0) + self.height * torch.tensor(
            [[-1.0], [1.0]]
        )
        side = min(_MOST_CELLS, round(_CELLS_HIGH * float(corners.diff(dim=0).max()) / self.height))
        self.map = Overhead(origin, axes, corners, side)

    @cached_property
    def walls(self) -> np.ndarray:
        """[H,W] bool: what a walker cannot pass. Doorways are open."""
        return self._covered(self._within(_HEADS) & (self._names == 2))

    @cached_property
    def partitions(self) -> np.ndarray:
        """[H,W] bool: the walls, and whatever else reaches up to the ceiling. Doorways are closed."""
        high = self._covered(self._within(_LINTELS) & (self._names != 3))
        side = round(_THICKEST * self.height / self.map.pitch)  # what is wider is a lowered ceiling
        wide = ndimage.maximum_filter(ndimage.minimum_filter(high, side), side + 4)
        return self.walls | (high & ~wide)

    @cached_property
    def floored(self) -> np.ndarray:
        """[H,W] bool: where a floor was seen, or a thing stands."""
        return self._covered(self._within((-0.1, 0.4)) & np.isin(self._names, (1, 4)))

    @cached_property
    def indoors(self) -> np.ndarray:
        """[H,W] bool: where there is a floor, a ceiling or furniture."""
        is_inside = self._within((0.05, 0.5)) | (self._within((-0.15, 1.15)) & (self._names > 0))
        return ndimage.binary_fill_holes(self._covered(is_inside))

    def _within(self, band: tuple[float, float]) -> np.ndarray:
        return (self._rises > band[0]) & (self._rises < band[1])

    def _covered(self, is_drawn: np.ndarray) -> np.ndarray:
        return self.map.alpha(self._splats.picked(torch.from_numpy(is_drawn & self._is_small))) > 0.9


def storeys_of(splats: Splats, tree: Tree) -> list[Storey]:
    """From the lowest up. A scene has none unless it has a floor with walls on it."""
    codes = sum((tree.names == name) * code for code, name in enumerate(("floor", "wall", "ceiling"), 1))
    names = (codes * (tree.kinds == SURFACE) + 4 * (tree.kinds == THING))[tree.wholes][tree.owners].astype(
        np.uint8
    )
    floors, ceilings = (_level_surfaces(splats, tree, name) for name in ("floor", "ceiling"))
    walls, found = splats.means[torch.from_numpy(names == 2)], list[Storey]()
    for floor in floors:
        rises = floor.heights(walls).numpy()
        is_step = found and found[-1].floor.heights(floor.origin) < 0.9 * found[-1].height
        if is_step or (rises > 0).sum() <= 0.1 * len(rises):
            continue
        tops = [top for ceiling in ceilings if (top := float(floor.heights(ceiling.origin))) > 0]
        height = tops[0] if tops else float(np.quantile(rises[rises > 0], 0.98))
        if ((rises > 0) & (rises < height)).any():
            found.append(Storey(splats, names, floor, _along_walls(splats, tree), height, bool(tops)))
    return found


def _along_walls(splats: Splats, tree: Tree) -> Tensor:
    """The level direction [3] that most of the walls run along, or across."""
    frame, total = level_frame(torch.tensor(splats.up)), 0j
    for node in np.flatnonzero((tree.kinds == SURFACE) & (tree.names == "wall")):
        if flat := flat_of(splats, tree.rows(node)):
            total += tree.pixels[node] * complex(*(frame[:2] @ flat.normal).tolist()) ** 4
    return bearing(frame, float(np.angle(total, deg=True)) / 4, 0)


def _level_surfaces(splats: Splats, tree: Tree, name: str) -> list[Flat]:
    """The planes of the large surfaces of this name, from the lowest up."""
    nodes, up = np.flatnonzero((tree.kinds == SURFACE) & (tree.names == name)), torch.tensor(splats.up)
    flats = [
        flat_of(splats, tree.rows(n))
        for n in nodes
        if tree.pixels[n] > _LEAST_SHARE * tree.pixels[nodes].max()
    ]
    return sorted((flat.facing(up) for flat in flats if flat), key=lambda flat: float(flat.origin @ up))
