"""Turns rendered colour, relevancy and depth maps into images for display."""

import base64
import math
from collections.abc import Mapping
from functools import cache
from io import BytesIO

import cv2
import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

# Darkens and desaturates the render, so that its own colours are not mistaken for the heatmap.
_MUTING = 0.8 * (0.6 * np.eye(3) + 0.4 / 3)


def as_image(rgb: Tensor) -> Image.Image:
    """Converts RGB [H,W,3] in [0, 1] to an 8-bit image."""
    return Image.fromarray(cv2.merge([_bytes(plane) for plane in rgb.unbind(2)]))


def data_url(image: Image.Image, quality: int | None = None) -> str:
    """The image as text for a web page: a JPEG of that `quality`, or else a PNG."""
    file, kind = BytesIO(), "jpeg" if quality else "png"
    image.convert("RGB").save(file, kind, quality=quality, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _bytes(plane: Tensor) -> np.ndarray:
    return plane.mul(255).nan_to_num_().clamp_(0, 255).round_().to(torch.uint8).cpu().contiguous().numpy()


@cache
def ramp(name: str) -> Tensor:
    """Returns the named matplotlib colour map as RGB [256,3]."""
    return torch.from_numpy(colormaps[name](range(256))[:, :3]).float()


def colored(name: str, values: Tensor) -> Tensor:
    steps = (values.nan_to_num().clamp(0, 1) * 255).round().int()
    return ramp(name).to(values.device).index_select(0, steps.flatten()).view(*values.shape, 3)


def heat_over(
    color: Tensor, heat: Tensor, peak: tuple[int, int] | None, threshold: float = 0.5
) -> Image.Image:
    """A relevancy map [H,W] over a picture [H,W,3], with a ring at the peak.

    The colour scale is fixed. The colours fade in, and are at full strength from the threshold.
    """
    # This works on uint8 with OpenCV for speed, because the viewport calls it for every frame.
    steps, cover = (
        _bytes(heat),
        (0.75 * (2 * heat / threshold - 1).nan_to_num_().clamp_(0, 1)).cpu().contiguous().numpy(),
    )
    muted = cv2.transform(np.asarray(as_image(color)), _MUTING)
    hot = cv2.applyColorMap(steps, _bytes(ramp("turbo"))[:, None])
    return ringed(Image.fromarray(cv2.blendLinear(muted, hot, 1 - cover, cover)), peak)


def ringed(image: Image.Image, peak: tuple[int, int] | None) -> Image.Image:
    if peak is not None:
        radius = max(5, max(image.size) // 70)
        line = max(1, radius // 5)
        draw = ImageDraw.Draw(image)
        draw.circle(peak, radius + line, outline="black", width=3 * line)
        draw.circle(peak, radius, outline="white", width=line)
    return image


def answer_over(color: Tensor, heat: Tensor, peak: tuple[int, int] | None, found: bool) -> Image.Image:
    """Like `heat_over`, but if the query was not found, draws no heatmap and captions the ring as a guess."""
    image = heat_over(color, heat if found else torch.zeros_like(heat), peak)
    if not found:
        size = max(10, image.width // 32)
        words = "Not found. The ring is only the best guess." if peak else "Not found."
        ImageDraw.Draw(image).text(
            (size // 2, size // 3), words, font_size=size, stroke_width=2, stroke_fill="black"
        )
    return image


def contact_sheet(images: Mapping[str, Image.Image], side: int = 320) -> Image.Image:
    """Small copies in a grid, each with its name."""
    columns = math.ceil(len(images) ** 0.5)
    height = max(round(side * image.height / image.width) for image in images.values())
    sheet = Image.new("RGB", (columns * side, math.ceil(len(images) / columns) * height))
    for i, (name, image) in enumerate(images.items()):
        small = ImageOps.contain(image, (side, height))
        ImageDraw.Draw(small).text((5, 3), name, font_size=14, stroke_width=2, stroke_fill="black")
        sheet.paste(small, (i % columns * side, i // columns * height))
    return sheet


def depth_colors(depth: Tensor) -> Tensor:
    """Colours a depth map [H,W] as RGB [H,W,3]. Near pixels are bright, and empty pixels are black."""
    hit = depth > 0
    if not hit.any():
        return depth.new_zeros((*depth.shape, 3))
    nearness = -depth.clamp(min=1e-12).log()
    some = nearness[hit][:: depth.numel() // 1_000_000 + 1]
    low, high = some.quantile(some.new_tensor([0.01, 0.99]))
    return colored("viridis", (nearness - low) / (high - low).clamp(min=1e-6)) * hit[..., None]
