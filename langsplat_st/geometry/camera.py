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
    """A pinhole camera, in OpenCV's axes: x points right, y down and z forward.

    The pixel in column i and row j has its centre at (i + 0.5, j + 0.5). Renders never have lens distortion; `lens` is
    used only to align a render with the camera's photo.

    Attributes:
        viewmat: [4,4] float32, the transform from world to camera coordinates.
        K: [3,3] float32, the intrinsics, in pixels.
        width: The image's width, in pixels.
        height: The image's height, in pixels.
        lens: The distortion of the photo. The default is no distortion.
    """

    viewmat: Tensor
    K: Tensor
    width: int
    height: int
    lens: Lens = field(default_factory=Lens)

    @property
    def position(self) -> Tensor:
        """The camera's centre [3], in the world frame."""
        return self.viewmat.inverse()[:3, 3]

    def has_shape_of(self, width: int, height: int) -> bool:
        """Whether an image of this size has the camera's aspect ratio, allowing for rounding to whole pixels."""
        slack = 1.5 / max(1, min(width, height, self.width, self.height)) + 0.005
        return abs(width * self.height - height * self.width) < slack * height * self.width

    def resized(self, width: int, height: int) -> "Camera":
        """Returns a camera with the same pose and field of view, and an image of `width` by `height` pixels."""
        stretch = self.K.new_tensor([[width / self.width], [height / self.height], [1.0]])
        return replace(self, K=self.K * stretch, width=width, height=height)

    def reduced(self, longest_side: int) -> "Camera":
        """Returns the camera scaled down so that no side exceeds `longest_side` pixels. It is never scaled up."""
        return self.scaled_to(min(longest_side, max(self.width, self.height)))

    def scaled_to(self, longest_side: int) -> "Camera":
        """Returns the camera scaled up or down so that its longer side is `longest_side` pixels."""
        factor = longest_side / max(self.width, self.height)
        return self.resized(max(1, round(self.width * factor)), max(1, round(self.height * factor)))

    def turned(self) -> "Camera":
        """Returns the camera whose image is this camera's image rotated 90 degrees clockwise."""
        turn = self.viewmat.new_tensor([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        (fx, _, cx), (_, fy, cy), _ = self.K.tolist()
        lens = replace(self.lens, tangential=(-self.lens.tangential[1], self.lens.tangential[0]))
        return Camera(
            turn @ self.viewmat, intrinsics(fy, fx, self.height - cy, cx), self.height, self.width, lens
        )

    def pixel_centres(self) -> Tensor:
        """Returns the (x, y) coordinates of every pixel's centre, [H,W,2]."""
        return (
            torch.stack(
                torch.meshgrid(torch.arange(self.width), torch.arange(self.height), indexing="xy"), -1
            )
            + 0.5
        )

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Projects world points to pixels, without lens distortion.

        Args:
            points: [...,3], in the world frame.

        Returns:
            pixels: int64 [...,2], as (x, y), clamped to the image.
            in_view: bool [...], true where the point is in front of the camera and projects inside the image.
        """
        projected = (points @ self.viewmat[:3, :3].T + self.viewmat[:3, 3]) @ self.K.T
        places, size = (
            (projected[..., :2] / projected[..., 2:]).nan_to_num(-1),
            self.K.new_tensor([self.width, self.height]),
        )
        in_view = (projected[..., 2] > 0) & ((places >= 0) & (places < size)).all(-1)
        return places.clamp(min=0).minimum(size - 1).long(), in_view

    def in_photo(self, points: Tensor) -> Tensor:
        """Maps positions in a render to the matching positions in the camera's photo.

        Args:
            points: [...,2], as (x, y) in pixels.

        Returns:
            The positions after lens distortion, [...,2], in pixels.
        """
        if not self.lens.bends:
            return points
        focal, principal = self.K.diagonal()[:2], self.K[:2, 2]
        return self.lens.distort((points - principal) / focal) * focal + principal

    def as_photographed(self, planes: Tensor) -> Tensor:
        """Applies the lens distortion to rendered images, so that they line up with the camera's photo.

        Args:
            planes: [...,H,W], on the CPU, at this camera's size.

        Returns:
            The distorted images, of the same shape.
        """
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
        """Returns the camera arguments of `rasterization` and `visibility`, for rendering this camera alone.

        Args:
            device: Where to put the two tensors.

        Returns:
            `viewmats` [1,4,4], `Ks` [1,3,3], `width` and `height`.
        """
        # A copy to the GPU can be asynchronous. A copy from the GPU must block, or the CPU could read it too early.
        viewmats, Ks = (
            matrix[None].to(device, non_blocking=matrix.is_cpu) for matrix in (self.viewmat, self.K)
        )
        return viewmats, Ks, self.width, self.height


def intrinsics(fx: float, fy: float, cx: float, cy: float) -> Tensor:
    return torch.tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=torch.float32)


def looking(
    eye: Tensor, forward: Tensor, up: Tensor, width: int, height: int, degrees: float = 65.0
) -> Camera:
    """A camera at `eye` that faces `forward` with no roll about it. Its longer side spans `degrees`."""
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
