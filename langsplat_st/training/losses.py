"""Losses and metrics that compare a render with its photo. Images are [H,W,3] in [0, 1]."""

from torch import Tensor

from langsplat_st.raster.photo_loss import photo_loss

_SSIM_SHARE = 0.2  # weight of the SSIM term in the loss


def ssim(render: Tensor, photo: Tensor) -> Tensor:
    return 1 - photo_loss(render, photo, 1)


def psnr(render: Tensor, photo: Tensor) -> Tensor:
    return -10 * (render.clamp(0, 1) - photo).square().mean().clamp(min=1e-10).log10()


def photometric_loss(render: Tensor, photo: Tensor) -> Tensor:
    return photo_loss(render, photo, _SSIM_SHARE)


def noise_loss(variance: Tensor, render: Tensor, photo: Tensor) -> Tensor:
    """Returns how much the sampling variance adds to the root mean square error, to first order.

    The photometric loss cannot reduce noise, because its gradient is that of the expected image whatever the variance.
    """
    return variance / (2 * (render.detach() - photo).square().mean().sqrt().clamp(min=1e-3))
