"""Two sheets that cross, drawn in each depth mode just before and after their centres swap depth.

python examples/crossed_sheets.py [OUT.png]
"""

import math
import sys

import torch
from matplotlib.figure import Figure

import langsplat_st as ls

half = math.radians(20)
quats = torch.tensor([[math.cos(half), 0, math.sin(half), 0], [math.cos(half), 0, -math.sin(half), 0]])
scales, opacities = torch.tensor([[1.0, 0.7, 0.1]] * 2), torch.tensor([0.98, 0.98])
colors = torch.tensor([[1.0, 0.55, 0.1], [0.15, 0.45, 1.0]])
camera = torch.eye(4)[None], torch.tensor([[[220.0, 0, 120], [0, 220, 90], [0, 0, 1]]]), 240, 180

figure = Figure(figsize=(7.2, 3.9), layout="constrained")
for column, depth in zip(figure.subplots(2, 3).T, ("center", "plane", "volume"), strict=True):
    column[0].set_title(f'depth="{depth}"')
    for axes, step, name in zip(column, (-0.001, 0.001), ("before", "after"), strict=True):
        means = torch.tensor([[0, 0, 4 + step], [0, 0, 4 - step]])
        image, alphas, meta = ls.rasterization(
            means, quats, scales, opacities, colors, *camera, spp=1024, seed=0, depth=depth
        )
        axes.imshow(image[0].clamp(0, 1).numpy())
        axes.set(xticks=[], yticks=[], ylabel=name if depth == "center" else None)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "crossed_sheets.png", dpi=100)
