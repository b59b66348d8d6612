"""Measures loading, rendering and querying on ever more copies of a scene. Each size runs in its own process.

python -m benchmarks.scaling FILE --eye X Y Z --forward X Y Z --up X Y Z

The copies are placed in a row along the line of sight, so that all of them are in view.
"""

import itertools
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

import langsplat_st as ls
from benchmarks.query import made_scene
from benchmarks.views import viewed
from langsplat_st.bench.frames import timed

COPIES = (1, 4, 10, 16)


def tiled(file: Path, copies: int) -> None:
    splats, camera = viewed(__doc__)
    length = (splats.means @ camera.viewmat[2, :3]).quantile(torch.tensor([0.01, 0.99])).diff()
    shifts = (torch.arange(copies) * length)[:, None, None] * camera.viewmat[2, :3]
    ls.save_splats(
        replace(
            splats.picked(torch.arange(len(splats)).repeat(copies)),
            means=(splats.means + shifts).flatten(0, 1),
        ),
        file,
    )


def measured(file: Path, camera: ls.Camera, threads: int) -> str:
    torch.set_num_threads(threads)
    start = time.perf_counter()
    splats = ls.load_splats(file)
    loading = 1000 * (time.perf_counter() - start)
    start, renderer = time.perf_counter(), ls.Renderer(splats, "cpu")
    ids, preparing = renderer.ids(camera), 1000 * (time.perf_counter() - start)
    assert torch.equal(ids, ls.visibility(*splats.geometry, *camera.arguments("cpu"), seed=0)[0])
    del renderer
    scene, texts = made_scene(splats, camera), map(str, itertools.count())
    scene.query("once").instances  # noqa: B018
    runs = (
        lambda: ls.rasterization(
            *splats.geometry, splats.sh, *camera.arguments("cpu"), sh_degree=splats.sh_degree, spp=1
        ),
        lambda: scene.color(camera, 1),
        lambda: scene.color(camera, 1, resolve=True),
        lambda: scene.color(camera),
        lambda: scene.query(next(texts), spp=1).instances,
    )
    times = [loading, preparing, *(timed(run, torch.device("cpu"), 2).ms for run in runs)]
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"| {len(splats):,} | {' | '.join(f'{ms:,.0f} ms' for ms in times)} | {gigabytes:.2f} GB |"


def main() -> None:
    camera = viewed(__doc__)[1]
    print(
        "| Gaussians | Loading | Preparing | 1 SPP, unprepared | 1 SPP | Resolved | Sorted | A query | Peak memory |"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for copies in COPIES:
            pool.submit(tiled, Path(folder, "tiled.ply"), copies).result()
            row = pool.submit(measured, Path(folder, "tiled.ply"), camera, torch.get_num_threads())
            print(row.result(), flush=True)


if __name__ == "__main__":
    main()
