"""How far a render is from its photo. Pictures are [H,W,3] in [0, 1]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from langsplat_st.raster import cpu

_SSIM_SHARE = 0.2  # of the loss
_RADIUS, _SIGMA = 5, 1.5  # of SSIM's window
_C1, _C2 = 0.01**2, 0.03**2


def _blur(planes: Tensor) -> Tensor:
    """[P,H,W], with zeros outside, as 3DGS has it. It is its own adjoint."""
    taps = (
        torch.arange(-_RADIUS, _RADIUS + 1, dtype=planes.dtype, device=planes.device).square()
        / (-2 * _SIGMA**2)
    ).softmax(0)
    if planes.device.type == "cpu":
        return cpu.blur(planes, taps)
    # Depthwise, because a plain convolution may round to TF32, which is as coarse as SSIM's constants.
    each = taps.repeat(len(planes), 1, 1, 1)
    rows = conv2d(planes[None], each, padding=(0, _RADIUS), groups=len(planes))
    return conv2d(rows, each.mT, padding=(_RADIUS, 0), groups=len(planes))[0]


class _Ssim(torch.autograd.Function):
    """With its gradient worked out, which takes a third of the passes over the picture that autograd's does."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        mean_x, mean_y, squares, product = _blur(torch.cat([x, y, torch.addcmul(x * x, y, y), x * y])).chunk(
            4
        )
        cross, power = mean_x * mean_y, torch.addcmul(mean_x * mean_x, mean_y, mean_y)
        contrast_below = squares.sub_(power).add_(_C2)
        contrast = product.sub_(cross).mul_(2).add_(_C2).div_(contrast_below)
        luminance_below = power.add_(_C1)
        luminance = cross.mul_(2).add_(_C1).div_(luminance_below)
        ctx.save_for_backward(x, y, mean_x, mean_y, luminance, luminance_below, contrast, contrast_below)
        return (luminance * contrast).mean()

    @staticmethod
    def backward(ctx: Any, v_ssim: Tensor) -> tuple[Tensor, None]:
        x, y, mean_x, mean_y, luminance, luminance_below, contrast, contrast_below = ctx.saved_tensors
        # Half the derivatives by the window's means of x y, of x^2 (negated, and doubled) and of x.
        by_product = luminance / contrast_below
        by_squares = by_product * contrast
        by_mean = torch.addcmul(mean_y, mean_x, luminance, value=-1).mul_(contrast).div_(luminance_below)
        by_mean.addcmul_(mean_y, by_product, value=-1).addcmul_(mean_x, by_squares)
        v_x, v_product, v_squares = _blur(torch.cat([by_mean, by_product, by_squares])).chunk(3)
        return v_x.addcmul_(y, v_product).addcmul_(x, v_squares, value=-1).mul_(2 * v_ssim / x.numel()), None


def ssim(render: Tensor, photo: Tensor) -> Tensor:
    return _Ssim.apply(render.permute(2, 0, 1).contiguous(), photo.permute(2, 0, 1).contiguous())


def psnr(render: Tensor, photo: Tensor) -> Tensor:
    return -10 * (render.clamp(0, 1) - photo).square().mean().clamp(min=1e-10).log10()


def photometric_loss(render: Tensor, photo: Tensor) -> Tensor:
    return (1 - _SSIM_SHARE) * torch.nn.functional.l1_loss(render, photo) + _SSIM_SHARE * (
        1 - ssim(render, photo)
    )


def noise_loss(variance: Tensor, render: Tensor, photo: Tensor) -> Tensor:
    """What the samples' variance adds to the root mean square error, to first order.

    The photometric loss cannot see this: its gradient is that of the mean picture, however noisy the samples.
    """
    return variance / (2 * (render.detach() - photo).square().mean().sqrt().clamp(min=1e-3))
