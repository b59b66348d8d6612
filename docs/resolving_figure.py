"""Draws the README's picture of one view: sorted, with one sample a pixel, and with that sample resolved.

python docs/resolving_figure.py PLANT.splat
"""

import sys
from functools import partial
from pathlib import Path

import torch
from PIL import Image, ImageDraw

from langsplat_st.bench.frames import timed
from langsplat_st.cli.drawable import Drawable
from langsplat_st.render.pictures import as_image
from langsplat_st.render.spp import methods_of
from langsplat_st.training.losses import psnr

_LEFT, _TOP, _WIDTH, _HEIGHT, _CAPTION = 330, 310, 320, 300, 34


def main() -> None:
    torch.set_num_threads(1)
    source = Drawable.open(Path(sys.argv[1]), torch.device("cpu"))
    renderer, camera = source.renderer, source.cameras[source.first_view].scaled_to(988)
    figure, exact = Image.new("RGB", (3 * _WIDTH + 8, _HEIGHT + _CAPTION), "white"), renderer.color(camera)
    for index, method in enumerate(methods_of([None, 1], resolve=True)):
        draw = partial(renderer.color, camera, method.spp, resolve=method.resolve)
        words = f"{str(method).replace('sorted', 'Sorted')}: {timed(draw, renderer.device, 2).ms:.0f} ms"
        words += f", {psnr(draw(), exact):.0f} dB" if method.spp else ""
        left = index * (_WIDTH + 4)
        figure.paste(as_image(draw()[_TOP : _TOP + _HEIGHT, _LEFT : _LEFT + _WIDTH]), (left, 0))
        ImageDraw.Draw(figure).text(
            (left + _WIDTH / 2, _HEIGHT + _CAPTION / 2), words, "black", anchor="mm", font_size=18
        )
    figure.save(Path(__file__).with_name("resolving.png"), optimize=True)


if __name__ == "__main__":
    main()
