"""Losses and metrics that compare a render with its photo. Images are [H,W,3] in [0, 1]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from langsplat_st.raster import cpu

_SSIM_SHARE = 0.2  # weight of the SSIM term in the loss
_RADIUS, _SIGMA = 5, 1.5  # SSIM's Gaussian window, in pixels
_C1, _C2 = 0.01**2, 0.03**2


def _blur(planes: Tensor) -> Tensor:
    """Gaussian-blurs planes [P,H,W] with zero padding, as 3DGS does. The operation is its own adjoint."""
    taps = (
        torch.arange(-_RADIUS, _RADIUS + 1, dtype=planes.dtype, device=planes.device).square()
        / (-2 * _SIGMA**2)
    ).softmax(0)
    if planes.device.type == "cpu":
        return cpu.blur(planes, taps)
    # Use a depthwise convolution: a plain one may run in TF32, whose rounding error is as large as _C1 and _C2.
    each = taps.repeat(len(planes), 1, 1, 1)
    rows = conv2d(planes[None], each, padding=(0, _RADIUS), groups=len(planes))
    return conv2d(rows, each.mT, padding=(_RADIUS, 0), groups=len(planes))[0]


class _Ssim(torch.autograd.Function):
    """Mean SSIM with an analytic backward pass, which makes a third as many passes over the image as autograd."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        mean_x, mean_y, squares, product = _blur(torch.cat([x, y, torch.addcmul(x * x, y, y), x * y])).chunk(
            4
        )
        cross, power = mean_x * mean_y, torch.addcmul(mean_x * mean_x, mean_y, mean_y)
        contrast_denom = squares.sub_(power).add_(_C2)
        contrast = product.sub_(cross).mul_(2).add_(_C2).div_(contrast_denom)
        luminance_denom = power.add_(_C1)
        luminance = cross.mul_(2).add_(_C1).div_(luminance_denom)
        ctx.save_for_backward(x, y, mean_x, mean_y, luminance, luminance_denom, contrast, contrast_denom)
        return (luminance * contrast).mean()

    @staticmethod
    def backward(ctx: Any, v_ssim: Tensor) -> tuple[Tensor, None]:
        x, y, mean_x, mean_y, luminance, luminance_denom, contrast, contrast_denom = ctx.saved_tensors
        # Derivatives of the SSIM map with respect to the windowed means: by_product is half the derivative by mean(x
        # y), by_squares is minus the derivative by mean(x^2), and by_mean is half the derivative by mean(x).
        by_product = luminance / contrast_denom
        by_squares = by_product * contrast
        by_mean = torch.addcmul(mean_y, mean_x, luminance, value=-1).mul_(contrast).div_(luminance_denom)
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
    """Returns how much the sampling variance adds to the root mean square error, to first order.

    The photometric loss cannot reduce noise, because its gradient is that of the expected image whatever the variance.
    """
    return variance / (2 * (render.detach() - photo).square().mean().sqrt().clamp(min=1e-3))
