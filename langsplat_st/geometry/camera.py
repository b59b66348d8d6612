"""A pinhole camera."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Camera:
    """x points right, y down and z forward. Pixel (i, j) has its centre at (i + 0.5, j + 0.5)."""

    viewmat: Tensor  # [4,4] float32, camera from world
    K: Tensor  # [3,3] float32, in pixels
    width: int
    height: int

    def resized(self, width: int, height: int) -> "Camera":
        """The same field of view on another grid of pixels."""
        stretch = self.K.new_tensor([[width / self.width], [height / self.height], [1.0]])
        return Camera(self.viewmat, self.K * stretch, width, height)

    def reduced(self, longest_side: int) -> "Camera":
        """The same view with no side longer than this. A smaller camera keeps its size."""
        factor = min(1.0, longest_side / max(self.width, self.height))
        return self.resized(max(1, round(self.width * factor)), max(1, round(self.height * factor)))

    def arguments(self, device: torch.device) -> tuple[Tensor, Tensor, int, int]:
        """`viewmats`, `Ks`, `width` and `height`, for rendering this camera alone."""
        return self.viewmat[None].to(device), self.K[None].to(device), self.width, self.height
