"""Finds something in a scene, saves it as splats, and draws it alone.

python examples/cut_out.py SCENE TEXT
"""

import sys

from PIL import Image

import langsplat_st as ls

scene = ls.Scene.open(sys.argv[1])
answer = scene.query(sys.argv[2])
if not answer.found:
    sys.exit(f"Not found: the score is {answer.score:.2f}.")

best = answer.instances[0]
thing, rest = scene.split([best])
ls.save_splats(thing, "thing.glb")
print(f"{len(thing):,} Gaussians around {best.center.tolist()} are in thing.glb.")

view = best.camera.arguments("cpu")
image, alphas, meta = ls.rasterization(
    *thing.geometry, thing.sh, *view, sh_degree=thing.sh_degree, rasterize_mode=thing.rasterize_mode
)
Image.fromarray((255 * image[0].clamp(0, 1)).byte().numpy()).save("thing.png")
