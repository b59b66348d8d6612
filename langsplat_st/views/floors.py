"""Tells a floor from the flat face of an object, and a room from a hollow object, by what pictures of them show.

A floor has things standing on it. In a room, those things cannot be seen from outside, and if it was captured, its
floor is sharper from above than from below. The inside of a hollow object shows only the back of its skin, and perhaps
a blur that training left there.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import convex_hull_image
from torch import Tensor

from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import level_frame, spread_over_sphere
from langsplat_st.geometry.grids import cell_keys
from langsplat_st.render.renderer import Renderer
from langsplat_st.views.outline import Outline
from langsplat_st.views.walk import Ground

_SIDE, _RADII = 128, 10  # the pictures' size in pixels, and their distance in radii of the scene
_SAMPLES = 3  # a pixel takes the nearest of these, since a single sample may pass through a thin wall
_OUTSIDE, _LOOKING_DOWN = (
    20,
    8,
)  # the number of views from outside, and how many of the first are from well above
_NEAR_CELLS = 4  # floaters are left out: whatever is farther from the body, or wider, than this many cells
_CUT = 0.6  # taking the roof off removes what is higher than this fraction of the height
# In pixels: the floor's rim, and the least widths of a thing that stands clear of the rim and of one that touches it.
# What is thinner than that is a wall or a shelf.
_RIM, _FREE_WIDTH, _JOINED_WIDTH = 4, 3, 7
_DEEP = 0.15  # of the height: a hidden thing is at least this far from all that is seen from outside
_LEAST_BARE, _LEAST_THINGS, _LEAST_OPEN = 0.05, 0.002, 0.25
_SHARPER = 1.3  # a side is sharper than the other if the other's Gaussians are this many times as wide


@dataclass(frozen=True)
class Floor:
    """What a picture from above shows, with the roof taken off. Areas are fractions of the scene's in that picture."""

    height: float  # of the scene, or in a place of its lowest storey
    bare: float = 0.0  # the area of bare ground
    things: float = 0.0  # the area of the things that stand on it
    things_height: float = 0.0
    hidden: float = 0.0  # the area of the things that no view from outside sees
    fullness: float = 0.0  # the fraction of its convex hull that the scene fills
    walled: float = 0.0  # the fraction of the picture's rim that is not ground
    unroofed: float = 1.0  # the area that had no roof over it
    in_the_open: float = 0.0  # the fraction of the bare ground that views from outside see
    sharpness: float = 1.0  # how many times as wide the Gaussians are from below as from above

    @property
    def is_sharper_above(self) -> bool:
        return self.sharpness >= _SHARPER

    @property
    def is_open(self) -> bool:
        """Whether there is bare ground that can be seen from outside."""
        return self.bare >= _LEAST_BARE and self.in_the_open >= _LEAST_OPEN

    @property
    def is_open_ground(self) -> bool:
        """Whether that ground has things on it."""
        return self.is_open and self.things >= _LEAST_THINGS

    @property
    def is_seen_from_within(self) -> bool:
        """Whether there is more to see from a place on this floor than from outside."""
        if self.is_sharper_above:
            return True
        outside = 0 if self.is_open_ground else self.unroofed
        return (
            self.bare >= _LEAST_BARE
            and self.hidden >= max(_LEAST_THINGS, outside)
            and self.sharpness > 1 / _SHARPER
        )

    @classmethod
    def of(cls, renderer: Renderer, outline: Outline, up: Tensor, storey: float = math.inf) -> "Floor":
        pictures = _Pictures(renderer, outline, up)
        over, height = pictures.over, min(pictures.height, storey)
        vertical = torch.tensor([[0.0, 0, 1], [0, 0, -1]])
        (cut,) = pictures.take(vertical[:1], _CUT * height)
        is_shown = cut >= 0
        thickness = max(min(0.1 * height, 2 * outline.cell), float(outline.widths.median()))
        is_bare, is_thing = _ground_and_things(is_shown, over[cut] < thickness)
        if not is_bare.any():
            return cls(height)

        roof, underside, *outside = pictures.take(torch.cat([vertical, spread_over_sphere(_OUTSIDE)]))
        underside = underside[:, ::-1]  # so that its pixels line up with those from above
        both = is_shown & (underside >= 0)
        ratios = pictures.widths[underside[both]] / pictures.widths[cut[both]]
        area, whole = is_shown.sum(), ndimage.binary_fill_holes(is_shown | ndimage.binary_closing(is_shown))
        rim, core = (
            is_shown & ~ndimage.binary_erosion(whole, iterations=2),
            ndimage.binary_opening(whole, iterations=2),
        )
        return cls(
            height,
            bare=is_bare.sum() / area,
            things=is_thing.sum() / area,
            things_height=over[cut[is_thing]].max(initial=0),
            hidden=(pictures.gaps(cut[is_thing], outside) > _DEEP * height).sum() / area,
            fullness=core.sum() / convex_hull_image(core).sum() if core.any() else 0.0,
            walled=(over[cut[rim]] >= thickness).mean(),
            unroofed=(over[roof[is_shown]] < _CUT * height).mean(),
            in_the_open=(pictures.gaps(cut[is_bare], outside[:_LOOKING_DOWN]) < outline.cell).mean(),
            sharpness=float(np.median(ratios)) if both.any() else 1.0,
        )


class _Pictures:
    """Takes id buffers of a scene's outline from far away. Directions and `places` have z up."""

    def __init__(self, renderer: Renderer, outline: Outline, up: Tensor) -> None:
        self._renderer, self._frame, splats = renderer, level_frame(up), renderer.splats
        body = ((outline.body - outline.centre) @ self._frame.T).numpy()
        self.places = ((splats.means - outline.centre) @ self._frame.T).nan_to_num(0, 0, 0).numpy()
        self.widths = splats.scales.median(1).values.nan_to_num().clamp(min=1e-6 * outline.cell).numpy()
        ground = Ground(body, outline.radius)
        self.over = self.places[:, 2] - ground.under(self.places)
        self.height = float(np.quantile(body[:, 2] - ground.under(body), 0.99))
        low, high = np.quantile(body, [0.005, 0.995], axis=0)
        self._centre = outline.centre + torch.from_numpy((low + high) / 2).float() @ self._frame
        self._radius = 1.05 * max(float(np.linalg.norm(high - low)) / 2, outline.cell)
        size = _NEAR_CELLS * outline.cell
        own, of_body = (
            cell_keys((m - outline.centre).nan_to_num(), size) for m in (splats.means, outline.body)
        )
        is_small = self.widths < max(size, 2 * float(outline.widths.median()))
        self._is_part = torch.isin(own, of_body.unique()).numpy() & is_small

    def take(self, directions: Tensor, below: float = math.inf) -> list[np.ndarray]:
        """A picture from each direction [P,3], of the Gaussians that are lower over the ground than `below`."""
        rows = np.flatnonzero(self._is_part & (self.over < below))
        renderer = self._renderer.with_splats(self._renderer.splats.picked(torch.from_numpy(rows)))
        rows, degrees, pictures = np.append(rows, -1), 2 * math.degrees(math.asin(1 / _RADII)), []
        for direction in directions:
            away = direction @ self._frame
            eye = self._centre + _RADII * self._radius * away
            camera = looking(eye, -away, self._frame[0], _SIDE, _SIDE, degrees)
            ids = rows[renderer.ids(camera, spp=_SAMPLES, seed=0).cpu().numpy()]
            nearness = np.where(ids < 0, -np.inf, self.places[ids] @ direction.numpy())
            pictures.append(np.take_along_axis(ids, nearness.argmax(0)[None], 0)[0])
        return pictures

    def gaps(self, ids: np.ndarray, pictures: list[np.ndarray]) -> np.ndarray:
        """The distance from each of these Gaussians to the nearest that the pictures show."""
        seen = np.unique(pictures)
        return KDTree(self.places[seen[seen >= 0]]).query(self.places[ids])[0]


def _ground_and_things(is_shown: np.ndarray, is_low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of bare ground, and those of things that stand on it, in a picture from above. Neither has the rim."""
    ground = ndimage.binary_opening(ndimage.binary_closing(is_shown & is_low))
    if not ground.any():
        return ground, ground
    inner = ndimage.binary_erosion(convex_hull_image(ground), iterations=_RIM)
    raised = is_shown & ~is_low & inner
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(raised))  # taking the roof off opens tall things
    joined = ndimage.binary_propagation(solid & ~ndimage.binary_erosion(inner, iterations=2), mask=solid)
    things = ndimage.binary_opening(solid & ~joined, np.ones((_FREE_WIDTH,) * 2)) | ndimage.binary_opening(
        joined, np.ones((_JOINED_WIDTH,) * 2)
    )
    return is_shown & is_low & inner, things & raised
