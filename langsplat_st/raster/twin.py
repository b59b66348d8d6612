"""A slow reference for the kernels, written like the papers: every Gaussian at every pixel, in plain torch.

The tests compare the kernels with it. It handles one camera and small scenes. Pass float64 for exact answers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from langsplat_st.geometry.harmonics import harmonics
from langsplat_st.geometry.rotations import rotations
from langsplat_st.raster.stages import MAX_ALPHA, MIN_ALPHA

_WORD = 0xFFFFFFFF
RESOLVED_MARGIN = 5


class Projection(NamedTuple):
    means2d: Tensor  # [N,2], pixels
    covariances: Tensor  # [N,2,2]
    depths: Tensor  # [N]


def project(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    viewmat: Tensor,
    K: Tensor,
    width: int,
    height: int,
    eps2d: float = 0.3,
) -> Projection:
    in_camera = means @ viewmat[:3, :3].T + viewmat[:3, 3]
    depths = in_camera[:, 2]
    focal, principal, size = K.diagonal()[:2], K[:2, 2], K.new_tensor([width, height])
    tangents = in_camera[:, :2] / depths[:, None]
    margin = 0.3 * (size / 2) / focal
    held = tangents.clamp(-principal / focal - margin, (size - principal) / focal + margin)
    jacobians = torch.cat([torch.eye(2).to(means).expand(len(means), 2, 2), -held[:, :, None]], dim=2)
    jacobians = jacobians * (focal / depths[:, None])[:, :, None]
    axes = jacobians @ viewmat[:3, :3] @ (rotations(quats) * scales[:, None])
    return Projection(tangents * focal + principal, axes @ axes.mT + eps2d * torch.eye(2).to(means), depths)


def shade(sh: Tensor, degree: int, means: Tensor, viewmat: Tensor) -> Tensor:
    """Colours [N,3]."""
    basis = harmonics(degree, means - viewmat.inverse()[:3, 3])
    return (0.5 + (basis[:, :, None] * sh[:, : basis.shape[1]]).sum(1)).clamp(min=0)


def alphas(
    projection: Projection,
    opacities: Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    limited: bool = True,
) -> Tensor:
    """The opacity of every fragment, [N,H,W]. If `limited`, faint ones are dropped and opaque ones are capped."""
    centres = (
        torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=-1) + 0.5
    )
    offsets = centres.to(opacities) - projection.means2d[:, None, None]
    distances = torch.einsum("nhwi,nij,nhwj->nhw", offsets, projection.covariances.inverse(), offsets)
    alpha = opacities[:, None, None] * torch.exp(-distances / 2)
    if limited:
        alpha = torch.where(alpha >= MIN_ALPHA, alpha.clamp(max=MAX_ALPHA), 0)
    return torch.where((projection.depths >= near_plane)[:, None, None], alpha, 0)


def plane_depths(
    means: Tensor, quats: Tensor, scales: Tensor, viewmat: Tensor, K: Tensor, width: int, height: int
) -> Tensor:
    """The depths [N,H,W] at which rays meet each Gaussian's plane, clamped to a range around its centre's depth."""
    centres, precisions = in_camera(means, quats, scales, viewmat)
    normals = (precisions @ centres[:, :, None])[..., 0]
    facing = torch.einsum("ni,hwi->nhw", normals, rays(K, width, height))
    depths = centres[:, 2, None, None]
    reach = 4 * scales.amax(1)[:, None, None] + 2 * depths / K[0, 0]
    return torch.where(facing > 0, (normals * centres).sum(1)[:, None, None] / facing, depths).clamp(
        depths - reach, depths + reach
    )


def in_camera(means: Tensor, quats: Tensor, scales: Tensor, viewmat: Tensor) -> tuple[Tensor, Tensor]:
    """The means [N,3] and the inverse covariances [N,3,3], in the camera's frame."""
    axes = viewmat[:3, :3] @ (rotations(quats) * scales[:, None])
    return means @ viewmat[:3, :3].T + viewmat[:3, 3], (axes @ axes.mT).inverse()


def rays(K: Tensor, width: int, height: int) -> Tensor:
    """Each pixel's ray [H,W,3] in the camera's frame, scaled to z = 1."""
    x, y = torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy")
    return torch.stack([x, y, torch.ones_like(x)], dim=-1).to(K) @ K.inverse().T


def _per_fragment(depths: Tensor, alpha: Tensor) -> Tensor:
    return depths if depths.ndim == 3 else depths[:, None, None].expand_as(alpha)


def weights(alpha: Tensor, depths: Tensor) -> Tensor:
    """Blending weights [N,H,W]: alpha times the transmittance of all nearer fragments. `depths` is [N,H,W] or [N]."""
    order = _per_fragment(depths, alpha).argsort(dim=0, stable=True)
    through = torch.cat([torch.ones_like(alpha[:1]), 1 - alpha.gather(0, order)[:-1]]).cumprod(0)
    return alpha * through.gather(0, order.argsort(dim=0))


def _scramble(x: Tensor) -> Tensor:
    x = x & _WORD
    x = (x ^ (x >> 16)) * 0x85EBCA6B & _WORD
    x = (x ^ (x >> 13)) * 0xC2B2AE35 & _WORD
    return x ^ (x >> 16)


def uniforms(count: int, width: int, height: int, seed: int, sample: int) -> Tensor:
    """The number in [0, 1) that each fragment draws for one sample, [N,H,W], as in kernels/random.h."""
    first = _scramble(torch.tensor((seed & _WORD) + 0x9E3779B9))
    gaussian_salt = _scramble(_scramble(first ^ (seed >> 32)) + sample // 4)
    pixel_salt = _scramble(first + gaussian_salt)
    pixels = _scramble((torch.arange(height)[:, None] << 16 | torch.arange(width)) ^ pixel_salt)
    gaussians = _scramble(_scramble(torch.arange(count) + gaussian_salt) + pixel_salt)
    drawn = (pixels | 1) * (gaussians | 1)[:, None, None] & _WORD
    turned = (drawn.double() / 2**32 + (0, 0.5, 0.25, 0.75)[sample % 4]) % 1
    return 2 * torch.minimum(turned, 1 - turned)


def winners(alpha: Tensor, depths: Tensor, spp: int, seed: int) -> Tensor:
    """The id [S,H,W] of each sample's nearest accepted Gaussian, or -1 for none. The lower id wins a tie."""
    count, height, width = alpha.shape
    ids = []
    for sample in range(spp):
        accepted = uniforms(count, width, height, seed, sample).to(alpha.device) < alpha
        nearest = torch.where(accepted, _per_fragment(depths, alpha), torch.inf).argmin(0)
        ids.append(torch.where(accepted.any(0), nearest, -1))
    return torch.stack(ids).int()


def resolved_weights(alpha: Tensor, depths: Tensor, ids: Tensor) -> Tensor:
    """The weights [N,H,W] of resolving the winners `ids` [S,H,W] in one pass, as in kernels/resolving.h.

    `alpha` and `depths` have a margin of RESOLVED_MARGIN pixels on every side, and `alpha` is not limited.
    """
    (_, height, width), margin, depths = ids.shape, RESOLVED_MARGIN, _per_fragment(depths, alpha)
    swaps = {(0, 1): (4, 1), (3, 2): (-1, 2), (2, 0): (2, 4), (1, 3): (1, -1)}
    block = torch.tensor([swaps.get((x, y), (x, y)) for x in range(4) for y in range(4)])
    around = torch.cartesian_prod(*[torch.arange(-2, 6)] * 2)
    window, out = around[(around - 1.5).norm(dim=1) < 3.6], torch.zeros_like(alpha)
    for corner in torch.cartesian_prod(torch.arange(-1, width + 1, 4), torch.arange(-1, height + 1, 4)):
        x, y = (corner + window).T
        met = ids[:, y.clamp(0, height - 1), x.clamp(0, width - 1)].long()
        listed, (x, y) = met[met >= 0].unique()[:, None], (corner + block + margin).T
        if not len(listed):
            continue
        own, order = alpha[listed, y, x][..., None], depths[listed, y, x][..., None]
        worth, least = (0.9, 0.15) if (met < 0).any() else (1.2, 0.22)
        chances = 1 - torch.exp(-worth * met.numel() * weights(own, order).mean(1, keepdim=True))
        raised = own / chances.detach().clamp(min=least)
        blended = weights(raised.clamp(max=MAX_ALPHA), order)[..., 0]
        out[listed, y, x] = blended if (met < 0).any() else blended / blended.sum(0).clamp(min=1e-12)
    return out[:, margin:-margin, margin:-margin]
