"""Scores splats against photos."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from langsplat_st.capture.photos import Picture
from langsplat_st.render.renderer import Renderer
from langsplat_st.training.losses import psnr, ssim


class Quality(NamedTuple):
    psnr: float
    ssim: float


def quality(renderer: Renderer, pictures: Iterable[Picture], spp: int | None) -> Quality:
    """Returns the mean PSNR and SSIM over the pictures. Pixels outside a photo's valid mask count as exact matches."""
    scores = []
    for seed, (camera, pixels, valid) in enumerate(pictures):
        render, photo = renderer.color(camera, spp, seed), pixels.to(renderer.device) / 255
        if valid is not None:
            render = torch.where(valid.to(renderer.device)[..., None], render, photo)
        scores.append([float(psnr(render, photo)), float(ssim(render, photo))])
    return Quality(*torch.tensor(scores).mean(0).tolist())
