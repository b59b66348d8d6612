"""A camera: its pose, its pinhole model and the lens that took its photo."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.geometry.lens import Lens

_UNDISTORTION_STEPS = 10


@dataclass(frozen=True, eq=False)
class Camera:
    """x points right, y down and z forward. Pixel (i, j) has its centre at (i + 0.5, j + 0.5).

    Renders are always those of the pinhole. `lens` only relates them to the camera's photo.
    """

    viewmat: Tensor  # [4,4] float32, camera from world
    K: Tensor  # [3,3] float32, in pixels
    width: int
    height: int
    lens: Lens = field(default_factory=Lens)

    @property
    def position(self) -> Tensor:
        """[3], in the world frame."""
        return self.viewmat.inverse()[:3, 3]

    def has_shape_of(self, width: int, height: int) -> bool:
        """Whether a size could be this camera's, scaled and rounded."""
        slack = 1.5 / max(1, min(width, height, self.width, self.height)) + 0.005
        return abs(width * self.height - height * self.width) < slack * height * self.width

    def resized(self, width: int, height: int) -> "Camera":
        """The same field of view on another grid of pixels."""
        stretch = self.K.new_tensor([[width / self.width], [height / self.height], [1.0]])
        return replace(self, K=self.K * stretch, width=width, height=height)

    def reduced(self, longest_side: int) -> "Camera":
        """The same view with no side longer than this. A smaller camera keeps its size."""
        return self.scaled_to(min(longest_side, max(self.width, self.height)))

    def scaled_to(self, longest_side: int) -> "Camera":
        factor = longest_side / max(self.width, self.height)
        return self.resized(max(1, round(self.width * factor)), max(1, round(self.height * factor)))

    def turned(self) -> "Camera":
        """The camera whose picture is this one's, turned a quarter clockwise."""
        turn = self.viewmat.new_tensor([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        (fx, _, cx), (_, fy, cy), _ = self.K.tolist()
        lens = replace(self.lens, tangential=(-self.lens.tangential[1], self.lens.tangential[0]))
        return Camera(
            turn @ self.viewmat, intrinsics(fy, fx, self.height - cy, cx), self.height, self.width, lens
        )

    def pixel_centres(self) -> Tensor:
        """[H,W,2], as (x, y)."""
        return (
            torch.stack(
                torch.meshgrid(torch.arange(self.width), torch.arange(self.height), indexing="xy"), -1
            )
            + 0.5
        )

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The pixels (x, y) that world points [...,3] land on, kept within the image, and which are in view."""
        projected = (points @ self.viewmat[:3, :3].T + self.viewmat[:3, 3]) @ self.K.T
        places, size = (
            (projected[..., :2] / projected[..., 2:]).nan_to_num(-1),
            self.K.new_tensor([self.width, self.height]),
        )
        in_view = (projected[..., 2] > 0) & ((places >= 0) & (places < size)).all(-1)
        return places.clamp(min=0).minimum(size - 1).long(), in_view

    def in_photo(self, points: Tensor) -> Tensor:
        """Where points [...,2] of a render lie in the camera's photo."""
        if not self.lens.bends:
            return points
        focal, principal = self.K.diagonal()[:2], self.K[:2, 2]
        return self.lens.distort((points - principal) / focal) * focal + principal

    def as_photographed(self, planes: Tensor) -> Tensor:
        """Renders [...,H,W] on the CPU, bent by the lens so that they line up with the camera's photo."""
        if not self.lens.bends:
            return planes
        places = wanted = self.pixel_centres()
        for _ in range(_UNDISTORTION_STEPS):
            places = (places + 0.7 * (wanted - self.in_photo(places))).clamp(
                -self.width, 2 * max(self.width, self.height)
            )
        grid = places / torch.tensor([self.width, self.height]) * 2 - 1
        stack = planes.reshape(1, -1, self.height, self.width)
        return torch.nn.functional.grid_sample(
            stack, grid[None], padding_mode="border", align_corners=False
        ).view(planes.shape)

    def arguments(self, device: torch.device | str) -> tuple[Tensor, Tensor, int, int]:
        """`viewmats`, `Ks`, `width` and `height`, for rendering this camera alone."""
        # An upload need not wait for the GPU's earlier work. A download must.
        viewmats, Ks = (
            matrix[None].to(device, non_blocking=matrix.is_cpu) for matrix in (self.viewmat, self.K)
        )
        return viewmats, Ks, self.width, self.height


def intrinsics(fx: float, fy: float, cx: float, cy: float) -> Tensor:
    return torch.tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=torch.float32)


def looking(
    eye: Tensor, forward: Tensor, up: Tensor, width: int, height: int, degrees: float = 65.0
) -> Camera:
    """A level camera, with a field of view of `degrees` along its longer side."""
    z = normalize(forward.float(), dim=0)
    x = torch.linalg.cross(z, normalize(up.float(), dim=0))
    if x.norm() < 1e-4:  # straight up or down
        x = torch.linalg.cross(z, torch.eye(3)[z.abs().argmin()])
    x = normalize(x, dim=0)
    viewmat = torch.eye(4)
    viewmat[:3, :3] = torch.stack([x, torch.linalg.cross(z, x), z])
    viewmat[:3, 3] = -viewmat[:3, :3] @ eye.float()
    focal = max(width, height) / 2 / math.tan(math.radians(degrees) / 2)
    return Camera(viewmat, intrinsics(focal, focal, width / 2, height / 2), width, height)
