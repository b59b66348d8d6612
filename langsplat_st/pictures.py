"""Turns maps into pictures for people."""

import torch
from matplotlib import colormaps
from PIL import Image, ImageDraw
from torch import Tensor


def as_image(rgb: Tensor) -> Image.Image:
    """From [H,W,3] in [0, 1]."""
    return Image.fromarray((rgb.nan_to_num().clamp(0, 1) * 255).round().to(torch.uint8).cpu().numpy())


def _colormap(name: str, values: Tensor) -> Tensor:
    ramp = torch.from_numpy(colormaps[name](range(256))[:, :3]).to(values)
    return ramp[(values.clamp(0, 1) * 255).round().long()]


def heat_over(color: Tensor, heat: Tensor, peak: tuple[int, int] | None) -> Image.Image:
    """A relevancy map [H,W] over a picture [H,W,3], with a ring at the peak. The colour scale is fixed."""
    cover = 0.85 * ((heat[..., None] - 0.15) / 0.35).clamp(0, 1)
    muted = 0.7 * torch.lerp(color, color.mean(-1, keepdim=True), 0.5)  # so that nothing else looks hot
    image = as_image(torch.lerp(muted, _colormap("turbo", heat), cover))
    if peak is not None:
        radius = max(5, max(image.size) // 70)
        line = max(1, radius // 5)
        draw = ImageDraw.Draw(image)
        draw.circle(peak, radius + line, outline="black", width=3 * line)
        draw.circle(peak, radius, outline="white", width=line)
    return image


def depth_colors(depth: Tensor) -> Tensor:
    """[H,W,3]: bright is near, and black is empty."""
    hit = depth > 0
    if not hit.any():
        return depth.new_zeros((*depth.shape, 3))
    nearness = -depth.clamp(min=1e-12).log()
    some = nearness[hit][:: depth.numel() // 1_000_000 + 1]
    low, high = some.quantile(some.new_tensor([0.01, 0.99]))
    return _colormap("viridis", (nearness - low) / (high - low).clamp(min=1e-6)) * hit[..., None]
