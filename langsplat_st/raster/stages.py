"""The stages that each device implements. Each works on one camera and writes into tensors that the caller owns.

Tensors are contiguous, float32 unless they hold integers, and already checked. `v_x` is the loss's gradient with
respect to `x`. A footprint is a Gaussian projected to the screen, and a fragment is one Gaussian at one pixel. A
sample's winner is the nearest fragment that the sample accepts.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

# The columns of a footprint, as in kernels/fragment.h.
FOOTPRINT_WIDTH = 8
MEAN2D, CONIC, DEPTH = slice(0, 2), slice(2, 5), 5
LOG2_OPACITY = 7
ABSOLUTE = slice(5, 7)  # only in the gradient that blending gives: see kernels/gradients.h

MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.99  # a fainter fragment is dropped, and a more opaque one is capped
DEPTHS, SHAPE_WIDTH = ("center", "plane", "volume"), 10  # as in kernels/depths.h
MOST_RESOLVED = 8  # samples per pixel in one pass, as in kernels/resolving.h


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
    """The projected Gaussians of one camera. The rows of Gaussians that are out of view are zero."""

    footprints: Tensor  # [N,8]
    radii: Tensor  # [N,2] int32, in pixels


class Order(NamedTuple):
    """The depth mode, which orders the fragments, and the per-Gaussian data that the mode needs."""

    mode: int  # an index into DEPTHS
    shapes: Tensor  # [N,10], as in kernels/depths.h; or [0,10] in "center" mode


Seed = int | Tensor
"""An unsigned 64-bit number, or an int64 tensor of one element on the device."""

Rows = Tensor | Callable[[Tensor | None], Tensor]
"""The values to blend, [N,D], or a function that computes them, so that only the winners need to be shaded.
The function takes a bool mask [N] of the rows that will be read, or None for all.
"""


Harmonics = Sequence[Tensor]
"""Coefficients as one tensor [N,K,3], or as trainers keep them: the first [N,1,3], and the rest [N,K-1,3]."""


class Sampling(NamedTuple):
    spp: int
    seed: Seed
    replay: bool = False  # the backward estimator: StochasticSplats' replay if true, else two winners
    resolve: bool = False


class Blended(NamedTuple):
    """What `blend` saves for its backward pass. Stochastic blending does not need `image` or `alphas`."""

    rows: Tensor  # [N,D]
    image: Tensor | None  # [H,W,D]
    alphas: Tensor | None  # [H,W,1]
    lists: object  # whatever `Stages.blend` returned


class BlendGradient(NamedTuple):
    """The gradients of a blend. The backward pass reads `image` and `alphas`, and adds to `rows` and `footprints`."""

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
        """Writes `shapes` [N,10], which the "plane" and "volume" depth modes need, for the Gaussians in view."""

    def shade(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        radii: Tensor,
        won: Tensor | None,
        rgb: Tensor,
    ) -> None:
        """Turns `sh` into `rgb` [N,3] for the Gaussians in view, and zero for the rest.

        If a mask `won` [N] is given, the rows outside it may be left unwritten.
        """

    def blend(
        self,
        screen: Screen,
        order: Order,
        rows: Rows,
        sampling: Sampling | None,
        image: Tensor,
        alphas: Tensor,
    ) -> object:
        """Blends `rows` into `image` [H,W,D] and `alphas` [H,W,1]: sorted, or as the mean over samples' winners.

        Returns any intermediate results that the backward pass can reuse.
        """

    def find_winners(self, screen: Screen, order: Order, seed: Seed, ids: Tensor) -> None:
        """Writes each sample's winner, or -1, into `ids` [S,H,W]."""

    def gather(self, ids: Tensor, rows: Tensor, image: Tensor) -> None:
        """Writes into `image` [H,W,D] the mean of the rows that int32 `ids` [S,H,W] index."""

    def project_backward(
        self,
        gaussians: Gaussians,
        viewmat: Tensor,
        K: Tensor,
        frustum: Frustum,
        screen: Screen,
        v_footprints: Tensor,
        out: Gaussians,
        v_affine: Tensor | None,
    ) -> None:
        """Adds the Gaussians' gradients to `out`, and to `v_affine` [N,12] if given: see kernels/gradients.h."""

    def shade_backward(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        rgb: Tensor,
        v_rgb: Tensor,
        v_sh: Harmonics,
        v_means: Tensor,
    ) -> None:
        """Overwrites `v_sh` and `v_means`."""

    def blend_backward(
        self,
        screen: Screen,
        order: Order,
        sampling: Sampling | None,
        forward: Blended,
        gradient: BlendGradient,
        absolute: bool,
    ) -> None:
        """The gradient of sorted blending; with `sampling`, an unbiased estimate of it.

        The columns ABSOLUTE of the footprints' gradient get gsplat's absgrad, or without `absolute`, anything.
        """

    def resolve(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, image: Tensor, alphas: Tensor
    ) -> None:
        """Blends the winners `ids` [S,H,W] as kernels/resolving.h says. S is at most MOST_RESOLVED."""

    def resolve_backward(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, gradient: BlendGradient
    ) -> None:
        """The gradient of `resolve`, with its candidates and their boosts held fixed."""

    def gather_backward(self, ids: Tensor, v_image: Tensor, v_rows: Tensor) -> None:
        """Adds to `v_rows` [N,D]."""

    def photo_loss(
        self, render: Tensor, photo: Tensor, ssim_share: float, losses: Tensor, slopes: Tensor
    ) -> None:
        """Writes `losses` [H,W,3] and `slopes` [3,H,W,3], as kernels/ssim.h says."""

    def photo_loss_backward(
        self,
        render: Tensor,
        photo: Tensor,
        ssim_share: float,
        slopes: Tensor,
        v_loss: Tensor,
        v_render: Tensor,
    ) -> None:
        """Writes `v_render`, from the gradient `v_loss` of the mean loss."""
