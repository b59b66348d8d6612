"""A plane seen from straight above, with no perspective, so that pixels are squares of the plane."""

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.camera import intrinsics
from langsplat_st.render.renderer import Renderer

_DISTANCE = 50  # of the camera, in widths of the picture


class Overhead:
    def __init__(self, origin: Tensor, axes: Tensor, corners: Tensor, side: int) -> None:
        """`axes` [3,3] are across the picture, down it, and towards the camera. `side` is its longer side.

        `corners` [2,2] are the picture's lowest and highest coordinates along the first two, from `origin`.
        """
        self.origin, self.axes, (self._low, high) = origin, axes, corners
        self.pitch = float((high - self._low).max()) / side
        self.width, self.height = ((high - self._low) / self.pitch).round().long().clamp(min=1).tolist()
        self.rotation, viewmat = axes * torch.tensor([[1], [1], [-1]]), torch.eye(4)
        middle = self._low + self.pitch * torch.tensor([self.width, self.height]) / 2
        viewmat[:3, :3] = self.rotation
        viewmat[:3, 3] = torch.tensor([*-middle, _DISTANCE * side * self.pitch]) - self.rotation @ origin
        K = intrinsics(_DISTANCE * side, _DISTANCE * side, self.width / 2, self.height / 2)
        self._camera = Camera(viewmat, K, self.width, self.height)

    def blended(self, splats: Splats, values: Tensor) -> np.ndarray:
        """A picture [H,W] of a value [N] for each Gaussian."""
        return (
            Renderer(splats, "cpu", self.pitch)
            .rasterize(values[:, None].float(), self._camera)[..., 0]
            .numpy()
        )

    def alpha(self, splats: Splats) -> np.ndarray:
        return self.blended(splats, torch.ones(len(splats)))

    def color(self, splats: Splats) -> np.ndarray:
        """[H,W,3], over black."""
        return Renderer(splats, "cpu", self.pitch).color(self._camera).nan_to_num().numpy()

    def pixels_of(self, points: Tensor) -> Tensor:
        """Where points [...,3] are in the picture, as (x, y)."""
        return ((points - self.origin) @ self.axes[:2].T - self._low) / self.pitch

    def points_at(self, pixels: np.ndarray) -> Tensor:
        """The points [...,3] of the plane in the middle of these pixels (x, y)."""
        return (
            self.origin
            + (self._low + self.pitch * (torch.tensor(pixels.copy()).float() + 0.5)) @ self.axes[:2]
        )

    def under(self, values: np.ndarray, points: Tensor) -> np.ndarray:
        """A picture's value at each point [P,3], or 0 beyond its edge."""
        places = (self.pixels_of(points).nan_to_num(-1) + 1).clamp(min=0)
        x, y = places.minimum(torch.tensor([self.width + 1, self.height + 1])).long().numpy().T
        return np.pad(values, 1)[y, x]
