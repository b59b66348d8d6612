"""Draws the README's picture of one view: sorted, with one sample a pixel, and with that sample resolved.

python docs/resolving_figure.py

The demo's Gaussians are a single layer of dots, unlike those of any capture. So splats are trained on its two photos,
with the CPU's default schedule.
"""

import tempfile
from functools import partial
from pathlib import Path

import torch
from PIL import Image, ImageDraw

import langsplat_st as ls
from langsplat_st.bench.frames import rows_of, timed
from langsplat_st.building.garage import garage
from langsplat_st.render.pictures import as_image
from langsplat_st.render.spp import methods_of
from langsplat_st.support.progress import silent
from langsplat_st.training.checkpoint import Checkpoint
from langsplat_st.training.fitting import fit
from langsplat_st.training.losses import psnr
from langsplat_st.training.schedule import default_schedule
from langsplat_st.training.start import initial_splats

_LEFT, _TOP, _WIDTH, _HEIGHT, _CAPTION = 470, 130, 320, 300, 34
_STARTING_POINTS = 10_000  # about as many as COLMAP finds in a small capture


def trained_garage() -> tuple[ls.Splats, ls.Camera]:
    source, device = garage(), torch.device("cpu")
    schedule = default_schedule(device)
    pictures = [load(schedule.size) for load in (source.pictures or {}).values()]
    colors = rows_of(source.splats, 3)
    start = initial_splats(source.splats.means, colors, pictures, _STARTING_POINTS, schedule.seed)
    with tempfile.TemporaryDirectory() as folder, Checkpoint(Path(folder, "garage"), "") as checkpoint:
        return fit(start, pictures, schedule, device, checkpoint, silent), source.cameras["left"]


def main() -> None:
    splats, left_camera = trained_garage()
    torch.set_num_threads(1)
    renderer, camera = ls.Renderer(splats, "cpu"), left_camera.scaled_to(988)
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
