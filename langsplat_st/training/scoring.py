"""Scores splats against photos."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from langsplat_st.capture.photos import Picture
from langsplat_st.render.renderer import Renderer
from langsplat_st.support.errors import InputError
from langsplat_st.training.losses import psnr, ssim


class Quality(NamedTuple):
    psnr: float
    ssim: float


def quality(
    renderer: Renderer, pictures: Iterable[Picture], spp: int | None, resolve: bool = False
) -> Quality:
    """Returns the mean PSNR and SSIM over the pictures. Pixels outside a photo's valid mask count as exact matches.

    A picture with no valid pixel has no score, and is left out.
    """
    scores = []
    for seed, (camera, pixels, valid) in enumerate(picture for picture in pictures if not picture.is_hidden):
        render, photo = renderer.color(camera, spp, seed, resolve=resolve), pixels.to(renderer.device) / 255
        if valid is not None:
            render = torch.where(valid.to(renderer.device)[..., None], render, photo)
        scores.append([float(psnr(render, photo)), float(ssim(render, photo))])
    if not scores:
        raise InputError("There is nothing to score: masks hide every pixel of the photos.")
    return Quality(*torch.tensor(scores).mean(0).tolist())
