"""The rasterizer as a library: fits Gaussians to a picture, without sorting.

python examples/fit_a_picture.py
"""

import skimage.data
import torch

import langsplat_st as ls

torch.manual_seed(0)
target = torch.from_numpy(skimage.data.astronaut()[::8, ::8]) / 255  # 64x64
camera = torch.eye(4)[None], torch.tensor([[[64.0, 0, 32], [0, 64, 32], [0, 0, 1]]]), 64, 64

means = torch.rand(1000, 3) * torch.tensor([1, 1, 0.1]) + torch.tensor([-0.5, -0.5, 1])
quats, log_scales = torch.randn(1000, 4), torch.full((1000, 3), -4.0)
logits, colors = torch.zeros(1000), torch.rand(1000, 3)
learned = [tensor.requires_grad_() for tensor in (quats, log_scales, logits, colors)]
optimizer = torch.optim.Adam(learned, lr=0.03)
optimizer.add_param_group({"params": [means.requires_grad_()], "lr": 0.001})

for step in range(201):
    image, alphas, meta = ls.rasterization(
        means, quats, log_scales.exp(), logits.sigmoid(), colors, *camera, spp=32
    )
    loss = (image[0] - target).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: {-10 * loss.log10():.1f} dB")
