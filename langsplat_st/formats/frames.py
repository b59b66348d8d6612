"""Transforms splats into another coordinate frame: their positions, shapes and view-dependent colour."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from langsplat_st.formats import comments
from langsplat_st.geometry import Splats
from langsplat_st.geometry.directions import spread_over_sphere
from langsplat_st.geometry.harmonics import harmonics
from langsplat_st.geometry.offsets import NO_OFFSET, offset_for
from langsplat_st.geometry.rotations import rotations
from langsplat_st.support.errors import InputError

# Splats in memory use PLY's frame: x right, y down and z forward.
_DIRECTIONS = {
    "R": (1, 0, 0),
    "L": (-1, 0, 0),
    "D": (0, 1, 0),
    "U": (0, -1, 0),
    "F": (0, 0, 1),
    "B": (0, 0, -1),
}
_ROWS_AT_ONCE = 16_384


def from_frame(name: str) -> Tensor:
    """The matrix [4,4] into PLY's frame from one that is named by where its x, y and z point, such as "RUB"."""
    matrix = torch.eye(4, dtype=torch.float64)
    axes = [_DIRECTIONS.get(letter, (0, 0, 0)) for letter in name.strip().upper()]
    if len(axes) != 3 or not torch.tensor(axes).double().det():
        raise InputError(
            f"`spz_frame` must have one letter from each of RL, UD and FB, such as RDF; not {name!r}"
        )
    matrix[:3, :3] = matrix.new_tensor(axes).T
    return matrix


FROM_GLTF = from_frame("LUF")  # a half turn, so it also converts back


def standing(up: tuple[float, float, float]) -> Tensor:
    """The smallest rotation [4,4] that turns `up` to -y. Within a degree of that, it is no rotation."""
    matrix, direction = torch.eye(4, dtype=torch.float64), np.array(up) / np.linalg.norm(up)
    if -direction[1] < math.cos(math.radians(1)):
        matrix[:3, :3] = torch.from_numpy(
            Rotation.align_vectors([[0, -1, 0]], [direction])[0].as_matrix().round(12)
        )
    return matrix


def stood_at_origin(splats: Splats, axes: Tensor, base: Tensor) -> Splats:
    """The splats moved so that `base` is the origin, and turned so that `axes[2]` is -y and `axes[0]` is x."""
    along, up = axes[0].double(), axes[2].double()
    matrix = torch.eye(4, dtype=torch.float64)
    matrix[:3, :3] = torch.stack([along, -up, torch.linalg.cross(up, along)])
    moved = replace(
        splats,
        means=splats.means - base,
        offset=NO_OFFSET,
        elements={},
        comments=comments.without_place(splats.comments),
    )
    return replace(transformed(moved, matrix), up=(0.0, -1.0, 0.0))


def transformed(splats: Splats, matrix: Tensor, in_place: bool = False) -> Splats:
    """Returns the splats transformed by an affine matrix [4,4].

    A half turn about a coordinate axis only negates and permutes values, so it is lossless. `in_place` saves
    memory by overwriting the harmonics of `splats`, which are most of its size.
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
    # A large translation goes into the offset, where it keeps its precision.
    shift = linear @ linear.new_tensor(splats.offset) + matrix[:3, 3].double()
    means = splats.means @ linear.float().T
    some = means[:: len(means) // 1000 + 1].double() + shift
    offset = NO_OFFSET if not shift.any() else offset_for(some)
    means += (shift - shift.new_tensor(offset)).float()
    sh = splats.sh if in_place else splats.sh.clone()
    _rotate_sh(sh, splats.sh_degree, turn)
    return replace(splats, means=means, quats=quats, scales=scales, sh=sh, offset=offset, up=None)


def _stretched(splats: Splats, linear: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the quaternions and scales after a linear map that does not scale uniformly."""
    axes = linear @ (rotations(splats.quats) * splats.scales[:, None]).double()
    frames, scales, _ = torch.linalg.svd(axes.nan_to_num(0, 0, 0))
    quats = Rotation.from_matrix((frames * frames.det().sign()[:, None, None]).numpy()).as_quat()
    return torch.from_numpy(quats).roll(1, 1).float(), scales.float()


def _rotate_sh(sh: Tensor, degree: int, turn: Tensor) -> None:
    """Changes `sh` in place to give, along turn @ d, the colour that it gave along d."""
    if degree == 0:
        return
    directions = spread_over_sphere(100).double()
    mixing = torch.linalg.lstsq(
        harmonics(degree, directions @ turn.T), harmonics(degree, directions)
    ).solution
    mixing = mixing.round(decimals=7).float()
    for rows in sh.split(_ROWS_AT_ONCE):
        rows.copy_(torch.einsum("jk,nkc->njc", mixing, rows))
