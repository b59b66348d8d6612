"""The loss between a render and its photo, as one kernel each way. kernels/ssim.h has the maths."""

from typing import Any

from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from langsplat_st.raster import backends, checks


def photo_loss(render: Tensor, photo: Tensor, ssim_share: float) -> Tensor:
    """The mean, over pictures [H,W,3], of L1 and 1 - SSIM in these shares. Only `render` gets a gradient."""
    render = checks.tensor("render", render, None, ("H", "W", 3))
    return _PhotoLoss.apply(
        render, checks.tensor("photo", photo, render.device, tuple(render.shape)), float(ssim_share)
    )


class _PhotoLoss(Function):
    @staticmethod
    def forward(ctx: Any, render: Tensor, photo: Tensor, ssim_share: float) -> Tensor:
        losses, slopes = render.new_empty(render.shape), render.new_empty(3, *render.shape)
        ctx.stages, ctx.ssim_share = backends.stages_for(render.device), ssim_share
        ctx.stages.photo_loss(render, photo, ssim_share, losses, slopes)
        ctx.save_for_backward(render, photo, slopes)
        return losses.mean()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_loss: Tensor) -> tuple[Tensor, None, None]:
        render, photo, slopes = ctx.saved_tensors
        v_render = render.new_empty(render.shape)
        ctx.stages.photo_loss_backward(render, photo, ctx.ssim_share, slopes, v_loss, v_render)
        return v_render, None, None
