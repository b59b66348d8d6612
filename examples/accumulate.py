"""A viewer's loop: renders one sample per pixel in each frame, and averages the frames while the camera moves.

python examples/accumulate.py SCENE
"""

import sys

import langsplat_st as ls

scene = ls.Scene.open(sys.argv[1])
splats, camera = scene.splats, scene.cameras[scene.first_view].reduced(320)
viewmats, Ks, width, height = camera.arguments("cpu")
step, accumulator = 0.001 * float(scene.depth(camera).max()), ls.Accumulator()

for seed in range(16):
    viewmats = viewmats.clone()
    viewmats[0, 0, 3] += step
    arguments = (*splats.geometry, splats.sh, viewmats, Ks, width, height)
    frames, alphas, _ = ls.rasterization(
        *arguments, sh_degree=splats.sh_degree, spp=1, seed=seed, render_mode="RGB+D"
    )
    mean = accumulator.add(frames[0], alphas[0], viewmats[0], Ks[0])

exact = ls.rasterization(*arguments, sh_degree=splats.sh_degree)[0][0]
for name, image in (("one frame", frames[0, ..., :3]), ("accumulated", mean)):
    print(f"{name}: {-10 * (image - exact).square().mean().log10():.1f} dB")
