"""Cuts holes in a scene's floor, and scores and times their filling. The truth is what was cut out.

python -m benchmarks.editing SCENE [--holes 12] [--seed 0] [--picture FILE.png]

Lengths are in the scene's units. The edits are made to a copy of the scene, with an empty cache.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import langsplat_st as ls
from langsplat_st.geometry.camera import looking
from langsplat_st.geometry.directions import bearing, level_frame
from langsplat_st.render.pictures import as_image
from langsplat_st.training.losses import psnr

_WIDTH, _DEPTH, _DISTANCE, _TILT = (
    0.7,
    0.15,
    1.6,
    60,
)  # of a hole; and of the camera, which looks down by so many degrees
_MAGENTA = torch.tensor([1.0, 0, 1])


def holes(scene: ls.Scene, seed: int) -> Iterator[tuple[Tensor, ls.Camera]]:
    """Discs of floor with nothing on them, each with a camera that sees it."""
    storey, rng, means = scene.storeys[0], np.random.default_rng(seed), scene.splats.means
    heights, cells = storey.floor.heights(means), np.argwhere(storey.floored)
    for cell in rng.permutation(cells)[:2000]:
        centre = storey.map.points_at(cell[::-1])
        radii = ((means - centre) @ storey.map.axes[:2].T).norm(dim=1)
        rows = ((radii < _WIDTH / 2) & (heights.abs() < _DEPTH)).nonzero()[:, 0]
        is_bare = ((radii < _WIDTH) & (heights > _DEPTH) & (heights < _DISTANCE)).sum() < 10
        if (
            is_bare
            and len(rows) > 30
            and scene.searcher.things.rooms
            and scene.searcher.things.rooms.name_at(centre)
        ):
            away = bearing(level_frame(scene.up), rng.uniform(0, 360), _TILT)
            yield rows, looking(centre + _DISTANCE * away, -away, scene.up, 320, 240, 45)


def on_magenta(scene: ls.Scene, splats: ls.Splats, camera: ls.Camera) -> tuple[Tensor, Tensor]:
    renderer = scene.renderer.with_splats(splats)
    alpha = renderer.rasterize(torch.ones(len(splats), 1), camera)
    return renderer.color(camera) + (1 - alpha) * _MAGENTA, alpha


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--holes", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path)
    options, figures, strips = parser.parse_args(), [], []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        ignored = shutil.ignore_patterns("views", "training", "edits.json")
        scene = ls.Scene.open(shutil.copytree(options.scene, Path(folder, "scene"), ignore=ignored))
        for (rows, camera), _ in zip(holes(scene.as_built, options.seed), range(options.holes), strict=False):
            times = [time.perf_counter()]
            thing = scene.keep(rows, "hole")
            times.append(time.perf_counter())
            scene.remove(thing)
            times.append(time.perf_counter())
            filled = scene.staged()
            times.append(time.perf_counter())
            (true, was), (cut, _), (ours, alpha) = (
                on_magenta(scene, splats, camera)
                for splats in (scene.splats, scene.staged(fill=False), filled)
            )
            figures.append([psnr(cut, true), psnr(ours, true), float((was - alpha).max()), *np.diff(times)])
            strips.append(torch.cat([true, cut, ours]))
            scene.undo()
            scene.undo()
    names = ["unfilled, dB", "filled, dB", "most alpha lost", "keep, s", "remove, s", "fill, s"]
    for name, values in zip(names, np.array(figures).T, strict=True):
        print(f"{name}: mean {values.mean():.3g}, from {values.min():.3g} to {values.max():.3g}")
    if options.picture:
        as_image(torch.cat(strips, dim=1)).save(options.picture)


if __name__ == "__main__":
    main()
