"""Draws method.jpg from the demo scene: python docs/method_figure.py SCENE"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
import torch
from matplotlib.figure import Figure

import langsplat_st as ls
from langsplat_st.building.settings import Settings
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.models.masks import resized
from langsplat_st.models.segmenter import Segmenter
from langsplat_st.render import pictures
from langsplat_st.views.paths import distance_to_subject, orbit

QUERY = "headlight"

torch.manual_seed(0)
scene = ls.Scene.open(sys.argv[1])
camera, pixels = scene.cameras["left"], torch.from_numpy(skimage.data.stereo_motorcycle()[0])
settings = Settings.model_validate(scene.origin.settings).segmenter
segmenter = Segmenter(settings.model, scene.device)
masks = segmenter.segment(pixels, segmenter.encode(pixels, settings.size), settings, torch.tensor([[False]]))

painted = pixels / 255
for mask in sorted(resized(masks.pixels, pixels.shape[:2]), key=lambda mask: -int(mask.sum())):
    painted[mask] = 0.25 * pixels[mask] / 255 + 0.75 * torch.rand(3)
# The garage has a Gaussian for each pixel, so single Gaussians show only in a close-up.
zoom = torch.tensor([[5.0, 0, -5 * 455], [0, 5, -5 * 105], [0, 0, 1]])
ids = scene.renderer.ids(replace(camera, K=zoom @ camera.K), spp=1, seed=0)[0]
tints = torch.lerp(0.5 + SH_DC * scene.splats.sh[:, 0], torch.rand(len(scene.splats), 3), 0.25).clamp(0, 1)

aside = orbit(camera, distance_to_subject(scene.renderer, camera), scene.up, degrees=20, frames=4)[1]
members = scene.members(scene.query("front wheel").instances[:1])
shares = scene.renderer.rasterize(members[:, None].float(), aside, None, None)
segment = torch.lerp(0.6 * scene.color(aside), torch.tensor([1.0, 0.2, 0.8]), 0.7 * shares)

panels = {
    "1. A view": pixels,
    "2. Its SAM masks": painted,
    "3. Its id buffer, close up: a tint for each id": tints[ids],
    "4. One mask's Gaussians, from aside": segment,
    f'5. The heatmap for "{QUERY}"': pictures.heat_over(
        scene.color(camera), scene.heatmap(QUERY, camera), None
    ),
}
figure = Figure(figsize=(10.5, 5.4), layout="constrained")
axes = figure.subplot_mosaic("aabbcc;.ddee.")
for place, (title, image) in zip("abcde", panels.items(), strict=True):
    axes[place].imshow(np.asarray(image))
    axes[place].set_title(title, fontsize=11)
    axes[place].axis("off")
figure.savefig(Path(__file__).with_name("method.jpg"), dpi=110, pil_kwargs={"quality": 85})
