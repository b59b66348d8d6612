"""The stages that a device provides. Each works on one camera and writes into tensors that it is given.

Tensors are contiguous, float32 unless they hold integers, and already checked.
"""

from typing import NamedTuple, Protocol

from torch import Tensor

# The columns of a footprint, as in kernels/fragment.h.
FOOTPRINT_WIDTH = 8
MEAN2D, CONIC, DEPTH = slice(0, 2), slice(2, 5), 5
LOG2_OPACITY = 7

DEPTHS, SHAPE_WIDTH = ("center", "plane", "volume"), 10  # as in kernels/depths.h


class Gaussians(NamedTuple):
    means: Tensor  # [N,3]
    quats: Tensor  # [N,4]
    scales: Tensor  # [N,3]
    opacities: Tensor  # [N]


class Frustum(NamedTuple):
    """What all the cameras of a call share. The names and their order are those of the kernels' `View`."""

    width: int
    height: int
    near_plane: float
    far_plane: float
    radius_clip: float
    eps2d: float


class Screen(NamedTuple):
    """What projection makes of a scene. The rows of Gaussians that are out of view are zero."""

    footprints: Tensor  # [N,8]
    radii: Tensor  # [N,2] int32, in pixels


class Order(NamedTuple):
    """What gives fragments their depths."""

    mode: int  # an index into DEPTHS
    shapes: Tensor  # [N,10], as in kernels/depths.h; or [0,10] for the centre


class Sampling(NamedTuple):
    spp: int
    seed: int
    replay: bool = False  # which estimator the backward pass uses: the paper's, or two winners


class BlendGradient(NamedTuple):
    """A loss's gradient on its way back through a blend. The last two are added to."""

    image: Tensor  # [H,W,D]
    alphas: Tensor  # [H,W,1]
    rows: Tensor  # [N,D]
    footprints: Tensor  # [N,8]


class Stages(Protocol):
    def project(
        self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, frustum: Frustum, out: Screen
    ) -> None:
        """Projects the Gaussians into one camera."""

    def orient(self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, radii: Tensor, shapes: Tensor) -> None:
        """Writes `shapes` [N,10] for the Gaussians in view."""

    def shade(
        self, means: Tensor, sh: Tensor, degree: int, viewmat: Tensor, radii: Tensor, rgb: Tensor
    ) -> None:
        """Turns `sh` [N,K,3] into `rgb` [N,3] for the Gaussians in view, and zero for the rest."""

    def blend(
        self, screen: Screen, order: Order, rows: Tensor, spp: int, seed: int, image: Tensor, alphas: Tensor
    ) -> None:
        """Averages the winners' `rows` [N,D] into `image` [H,W,D], and the hits into `alphas` [H,W,1]."""

    def find_winners(self, screen: Screen, order: Order, seed: int, ids: Tensor) -> None:
        """Writes each sample's winner, or -1, into `ids` [S,H,W]."""

    def project_backward(
        self,
        gaussians: Gaussians,
        viewmat: Tensor,
        K: Tensor,
        frustum: Frustum,
        screen: Screen,
        v_footprints: Tensor,
        out: Gaussians,
    ) -> None:
        """Adds the Gaussians' gradients to `out`."""

    def shade_backward(
        self,
        means: Tensor,
        sh: Tensor,
        degree: int,
        viewmat: Tensor,
        rgb: Tensor,
        v_rgb: Tensor,
        v_sh: Tensor,
        v_means: Tensor,
    ) -> None:
        """Writes the last two."""

    def blend_backward(
        self, screen: Screen, order: Order, rows: Tensor, sampling: Sampling, gradient: BlendGradient
    ) -> None:
        """An unbiased estimate of the gradient of sorted blending."""
