"""Finds where a person could have stood in a place: on the ground, clear of things, and among the fine detail.

Training makes Gaussians small where the camera came close, so the finest Gaussians line the path that was walked. A
splat file has no unit of length, so distances here are in eye heights, which are estimated from the scene.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry.directions import level_frame
from langsplat_st.views.outline import Outline

_GROUND_CELLS = 12  # ground heights are estimated on a grid with this many cells in the scene's radius
_GROUND_QUANTILE, _GROUND_POINTS = 0.08, 20
_EYE_QUANTILE = 0.87  # outdoors, about this fraction of the fine detail is under eye level
_EYE_IN_ROOM = 0.55  # of the ceiling's height
_CEILING_CONTRAST = 1.6  # a ceiling is a peak in the histogram of heights, this much above its surroundings
_LEAST_STOREY = (
    0.15  # the fraction of the Gaussians that must be above a ceiling for there to be another storey
)
_CELLS_PER_EYE, _MOST_CELLS = 8, 1500
# In widths of a typical Gaussian. From any lower the ground would be a blur, so it is a flat object.
_LEAST_EYE = 8
_SPACING, _MOST_STANDS = 0.6, 300
_LARGE = 7  # the radius, in eye heights, from which a scene without a roof may be a place
# A capture of one subject has all its fine detail there. A place has it spread over this much of its radius.
_LEAST_SPREAD = 0.3
_LEAST_WALLS = (
    0.3  # the fraction of the Gaussians that are in walls, in a small room whose ceiling was not captured
)
_LEAST_AREA = (
    4.0  # in square eye heights: less walkable ground than this belongs to an object, and not to a place
)
_LEAST_AREA_OF_A_ROOM = 0.25


@dataclass(frozen=True, eq=False)
class Walk:
    eye_height: float
    stands: Tensor  # [P,3]: eye positions, in the frame of the splats
    heights: Tensor  # of each of the outline's `means` over the ground of its storey, in eye heights
    is_wall: Tensor  # for each of those: whether its column is filled from the ground to above the eye
    is_roofed: bool
    is_large: bool

    @property
    def storey_height(self) -> float:
        """The height of the lowest ceiling, or outdoors of where one would be."""
        return self.eye_height / _EYE_IN_ROOM

    @property
    def is_whole_place(self) -> bool:
        """Whether views from outside it would be of no use."""
        return self.is_roofed or self.is_large


def find_walk(outline: Outline, up: Tensor, room_height: float = 0.0) -> Walk | None:
    """None unless the scene has the shape of a place with ground to walk on. A hollow object may have it too.

    Give `room_height` if the scene is known to be a room. It may then be small, and its ceiling uneven.
    """
    frame = level_frame(up)
    places = ((outline.means - outline.centre) @ frame.T).numpy()
    is_fine = (outline.widths <= outline.widths.median()).numpy()
    spread = np.median(np.linalg.norm(places[is_fine] - np.median(places[is_fine], axis=0), axis=1))
    if spread < _LEAST_SPREAD * outline.radius and not room_height:
        return None
    heights, is_wall = np.zeros(len(places), np.float32), np.zeros(len(places), bool)
    remaining, stands, eye, is_roofed = np.arange(len(places)), [], 0.0, False
    least_area = _LEAST_AREA_OF_A_ROOM if room_height else _LEAST_AREA
    while len(remaining) > 10 * _GROUND_POINTS:
        ground = Ground(places[remaining], outline.radius)
        over = places[remaining, 2] - ground.under(places[remaining])
        ceiling = _ceiling(places[remaining], over, ground.cell) or room_height
        fine = over[is_fine[remaining]] if is_fine[remaining].any() else over
        eye = eye or (_EYE_IN_ROOM * ceiling if ceiling else float(np.quantile(fine, _EYE_QUANTILE)))
        if not eye > max(outline.radius / 200, _LEAST_EYE * float(outline.widths.median())):
            return None
        heights[remaining], is_roofed = over / eye, is_roofed or ceiling > 0
        found, is_wall[remaining] = _stands(
            places[remaining, :2] / eye, over / eye, is_fine[remaining], least_area
        )
        stands.append(np.column_stack([found * eye, ground.under(found * eye) + eye]))
        has_another = ceiling and (over > 1.2 * ceiling).sum() > _LEAST_STOREY * len(places)
        remaining = remaining[over > 0.95 * ceiling] if has_another else remaining[:0]
    is_large = outline.radius > _LARGE * eye
    if not sum(map(len, stands)) or not (is_roofed or is_large or is_wall.mean() > _LEAST_WALLS):
        return None
    eyes = torch.from_numpy(np.concatenate(stands)).float() @ frame + outline.centre
    return Walk(eye, eyes, torch.from_numpy(heights), torch.from_numpy(is_wall), is_roofed, is_large)


class Ground:
    """A coarse map of the ground's height, which may slope."""

    def __init__(self, places: np.ndarray, radius: float) -> None:
        self.cell, self._corner = radius / _GROUND_CELLS, places[:, :2].min(0)
        cells = ((places[:, :2] - self._corner) / self.cell).astype(int)
        shape = tuple(cells.max(0) + 1)
        keys = np.ravel_multi_index(tuple(cells.T), shape)
        order, counts = np.lexsort((places[:, 2], keys)), np.bincount(keys, minlength=np.prod(shape))
        lows = places[
            order[(np.cumsum(counts) - (1 - _GROUND_QUANTILE) * counts).astype(int).clip(max=len(order) - 1)],
            2,
        ]
        is_unknown = (counts < min(_GROUND_POINTS, counts.max())).reshape(shape)
        nearest = ndimage.distance_transform_edt(is_unknown, return_distances=False, return_indices=True)
        # A cell that is all wall or table has no ground of its own, so each takes a low value of its neighbours'.
        self._heights = ndimage.percentile_filter(
            lows.reshape(shape)[tuple(nearest)], 35, size=5, mode="nearest"
        )

    def under(self, places: np.ndarray) -> np.ndarray:
        cells = (places[:, :2] - self._corner) / self.cell - 0.5
        return ndimage.map_coordinates(self._heights, cells.T, order=1, mode="nearest")


def _ceiling(places: np.ndarray, over: np.ndarray, cell: float) -> float:
    """The height over the ground of the lowest level surface that roofs much of the scene, or 0 if there is none."""
    top = 1.1 * np.quantile(over, 0.97)
    if not top > 0:
        return 0.0
    counts, edges = np.histogram(over, 60, (0, top))
    smooth = ndimage.uniform_filter1d(counts.astype(float), 2)
    is_peak = (smooth == ndimage.maximum_filter(smooth, 7)) & (
        smooth > _CEILING_CONTRAST * ndimage.median_filter(smooth, 15, mode="constant")
    )
    columns = np.unique((places[:, :2] // cell) @ [1, 2**20], return_inverse=True)[1]
    totals, floors = np.bincount(columns), np.bincount(columns, np.abs(over) < 0.03 * top)
    for peak in np.flatnonzero(is_peak)[np.flatnonzero(is_peak) > 8]:
        in_layer = np.bincount(columns, np.abs(over - edges[peak]) < 0.03 * top)
        if floors[in_layer > 0.03 * totals].sum() > 0.6 * floors.sum():
            return float(edges[peak])
    return 0.0


def _stands(
    places: np.ndarray, heights: np.ndarray, is_fine: np.ndarray, least_area: float
) -> tuple[np.ndarray, np.ndarray]:
    """Spaced points [P,2] on walkable ground, and which of the `places` [N,2] are in walls. Lengths are eye heights."""
    corner = places.min(0)
    cell = max(1 / _CELLS_PER_EYE, float(np.ptp(places, axis=0).max()) / _MOST_CELLS)
    cells = ((places - corner) / cell).astype(int)

    def density(chosen: np.ndarray, blur: float) -> np.ndarray:
        counts = np.zeros(cells.max(0) + 1, np.float32)
        np.add.at(counts, tuple(cells[chosen].T), 1)
        return ndimage.gaussian_filter(counts, blur / cell, mode="constant")

    def typical(grid: np.ndarray, chosen: np.ndarray) -> float:
        return float(np.median(grid[tuple(cells[chosen].T)])) if chosen.any() else np.inf

    is_low, is_level, is_near = np.abs(heights) < 0.15, np.abs(heights - 1) < 0.2, is_fine & (heights < 1.3)
    floor, body, detail = density(is_low, 0.15), density(is_level, 0.08), density(is_near, 1.0)
    is_blocked = body > 0.08 * typical(body, is_level)
    is_walkable = (
        ~is_blocked & (floor > 0.25 * typical(floor, is_low)) & (detail > 0.25 * typical(detail, is_near))
    )
    is_wall = is_blocked[tuple(cells.T)] & (density(np.abs(heights - 1.5) < 0.1, 0.08) > 0.1)[tuple(cells.T)]
    area = is_walkable.sum() * cell**2
    if area < least_area:
        return np.empty((0, 2)), is_wall

    # The points that are farthest from any obstacle come first, so that even a small room gets one in its middle.
    clearance = ndimage.distance_transform_edt(~is_blocked)[is_walkable]
    points = (np.argwhere(is_walkable)[np.argsort(-clearance, kind="stable")] + 0.5) * cell + corner
    tree, is_free, chosen = KDTree(points), np.ones(len(points), bool), []
    spacing = max(_SPACING, (area / _MOST_STANDS) ** 0.5)
    while is_free.any():
        chosen.append(points[is_free.argmax()])
        is_free[tree.query_ball_point(chosen[-1], spacing)] = False
    return np.array(chosen), is_wall
