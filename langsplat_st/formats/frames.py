"""Transforms splats into another coordinate frame: their positions, shapes and view-dependent colour."""

from dataclasses import replace

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.harmonics import harmonics
from langsplat_st.geometry.rotations import rotations

# Splats in memory use PLY's frame: x right, y down and z forward. These matrices convert to that frame, and each is its
# own inverse.
FROM_SPZ = torch.tensor([1.0, -1, -1, 1]).diag()  # right, up, back
FROM_GLTF = torch.tensor([-1.0, -1, 1, 1]).diag()  # left, up, forward


def transformed(splats: Splats, matrix: Tensor) -> Splats:
    """Returns the splats transformed by an affine matrix [4,4].

    A half turn about a coordinate axis only negates and permutes values, so it is lossless.
    """
    linear = matrix[:3, :3].double()
    left, stretches, right = torch.linalg.svd(linear)
    similar = stretches[0] - stretches[2] <= 1e-6 * stretches[0]
    turn = linear / stretches[0] if similar and stretches[0] > 0 else left @ right
    # A reflection is negated into a rotation, since a Gaussian is symmetric about its centre.
    if similar:
        x, y, z, w = Rotation.from_matrix((turn * turn.det().sign()).numpy()).as_quat().tolist()
        product = torch.tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        quats, scales = splats.quats @ product.T, splats.scales * float(stretches[0])
    else:
        quats, scales = _stretched(splats, linear)
    means = splats.means @ linear.float().T + matrix[:3, 3].float()
    return replace(
        splats, means=means, quats=quats, scales=scales, sh=_rotated_sh(splats.sh, splats.sh_degree, turn)
    )


def _stretched(splats: Splats, linear: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the quaternions and scales after a linear map that does not scale uniformly."""
    axes = linear @ (rotations(splats.quats) * splats.scales[:, None]).double()
    frames, scales, _ = torch.linalg.svd(axes.nan_to_num(0, 0, 0))
    quats = Rotation.from_matrix((frames * frames.det().sign()[:, None, None]).numpy()).as_quat()
    return torch.from_numpy(quats).roll(1, 1).float(), scales.float()


def _rotated_sh(sh: Tensor, degree: int, turn: Tensor) -> Tensor:
    """The coefficients that give, along turn @ d, the colour that `sh` gives along d."""
    if degree == 0:
        return sh
    directions = spread_over_sphere(100).double()
    mixing = torch.linalg.lstsq(
        harmonics(degree, directions @ turn.T), harmonics(degree, directions)
    ).solution
    return mixing.round(decimals=7).float() @ sh
