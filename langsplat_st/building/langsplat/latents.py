"""Fits each Gaussian's latents through the renderer, with the geometry frozen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.models.masks import LEVELS, Masks
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.progress import Progress
from langsplat_st.training.checkpoint import Checkpoint

_RATE = 0.0025


def painted(masks: Masks) -> Tensor:
    """int16 [H,W,3]: at each level, the last mask that covers a pixel, or -1."""
    planes = torch.full((len(LEVELS), *masks.pixels.shape[1:]), -1, dtype=torch.int16)
    for index, slot in masks.levels.nonzero().tolist():
        planes[slot].masked_fill_(masks.pixels[index], index)
    return planes.permute(1, 2, 0).contiguous()


def unit(latents: Tensor) -> Tensor:
    return latents / (latents.norm(dim=-1, keepdim=True) + 1e-9)


def _unit_from_zero(latents: Tensor) -> Tensor:
    """Normalises like `unit`, but with a bounded gradient at zero, where the latents start.

    The gradient of `unit` is 1e9 there. It would dominate Adam's second moment and stall it for 20,000 steps.
    """
    return torch.nn.functional.normalize(latents, dim=-1, eps=_RATE)


def fit_latents(
    renderer: Renderer,
    views: Sequence[tuple[Camera, Tensor, Tensor]],
    steps: int,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Tensor:
    """Fits unit latents [3,N,d], returned on the CPU. A view is (camera, `painted` masks, the masks' latents [M,d]).

    All three levels are rendered together. Their losses are independent, so each level gets the same updates as if it
    were trained alone.
    """
    splats, device, (first, saved) = renderer.on_device, renderer.device, checkpoint.load()
    start = saved.pop("latents", torch.zeros(len(splats), len(LEVELS), views[0][2].shape[1]))
    latents = start.to(device).clone().requires_grad_()
    optimizer = torch.optim.Adam([latents], _RATE, eps=1e-15, fused=True)
    optimizer.state[latents] = {name: value.to(device).clone() for name, value in saved.items()}

    for step in range(first, steps):
        epoch, place = divmod(step, len(views))
        camera, planes, codes = views[np.random.default_rng(epoch).permutation(len(views))[place]]
        planes = planes.to(device).int()
        target = torch.nn.functional.embedding(planes.clamp(min=0), codes.to(device))
        render = renderer.rasterize(_unit_from_zero(latents).flatten(1), camera, None, None)
        optimizer.zero_grad()
        # The gradient of the mean L1 error over the pixels that have a mask.
        slope = (
            (render.detach().view_as(target) - target)
            .sign_()
            .mul_((planes >= 0)[..., None] * (len(LEVELS) / target.numel()))
        )
        render.backward(slope.view_as(render))
        optimizer.step()
        checkpoint.save_if_due(step + 1, lambda: {"latents": latents.detach(), **optimizer.state[latents]})
        progress("Fitting latents", (step + 1) / steps, "")
    return unit(latents.detach()).permute(1, 0, 2).contiguous().cpu()
