"""Times a query, a training and a build on a GPU, and says what it leaves out for want of libraries, data or models.

python -m benchmarks.gpu_product [FILE --eye X Y Z --forward X Y Z --up X Y Z]

The training and the build use teatime, from $LANGSPLAT_ST_DATA. Without that, they use the demo's two photos.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import langsplat_st as ls
from benchmarks.gpu import subject
from langsplat_st.bench.frames import timed
from langsplat_st.support import devices
from langsplat_st.support.progress import silent

STEPS, VIEWS = 1000, 8


def teatime() -> Path | None:
    data = os.environ.get("LANGSPLAT_ST_DATA")
    return folder if data and (folder := Path(data, "lerf_mini/teatime")).is_dir() else None


def query(device: torch.device, scratch: Path) -> str:
    from benchmarks.query import made_scene

    splats, camera = subject()
    scene, texts = made_scene(splats, camera, str(device)), map(str, itertools.count())
    runs = (lambda: scene.heatmap(next(texts), camera, spp=1), lambda: scene.query(next(texts)).instances)
    heatmap, whole = (timed(run, device, 1).ms for run in runs)
    return f"{whole:.1f} ms, or {heatmap:.1f} ms for a heatmap at 1 SPP, in a made field of {len(splats):,} Gaussians"


def training(device: torch.device, scratch: Path) -> str:
    from langsplat_st.building.garage import garage
    from langsplat_st.capture.capture import read_capture
    from langsplat_st.training.checkpoint import Checkpoint
    from langsplat_st.training.fitting import fit
    from langsplat_st.training.schedule import default_schedule

    if folder := teatime():
        start, pictures = (
            ls.load_splats(folder / "splats.ply"),
            [p.load(1600) for p in read_capture(folder).photos.values()],
        )
    else:
        start, pictures = garage().splats, [load(1600) for load in (garage().pictures or {}).values()]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    began = time.perf_counter()
    with Checkpoint(scratch / "splats.ply", "") as checkpoint:
        splats = fit(start, pictures, default_schedule(device, steps=STEPS), device, checkpoint, silent)
    step, size = (
        1000 * (time.perf_counter() - began) / STEPS,
        f"{pictures[0].camera.width}x{pictures[0].camera.height}",
    )
    peak = torch.cuda.max_memory_reserved(device) / 2**20
    return (
        f"{step:.2f} ms a step at {size}, from {len(start):,} to {len(splats):,} Gaussians, in {peak:,.0f} MB"
    )


def build(device: torch.device, scratch: Path) -> str:
    from langsplat_st.building import garage

    began = time.perf_counter()
    if folder := teatime():
        ls.build(
            folder,
            scratch / "scene",
            splats=folder / "splats.ply",
            views=VIEWS,
            device=device,
            progress=False,
        )
    else:
        garage.ensure_built(scratch / "scene", device)
    return f"{time.perf_counter() - began:.1f} s for {f'{VIEWS} views of teatime' if folder else 'the demo'}"


def main() -> None:
    device = devices.resolve("cuda")
    parts: dict[str, Callable[[torch.device, Path], str]] = {
        "A query": query,
        "Training": training,
        "A build": build,
    }
    for name, part in parts.items():
        try:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{name}: {part(device, Path(scratch))}.")
        except ImportError as error:
            print(f"{name} is left out: it needs {error.name}.")
        except ls.SetupError as error:
            if "CUDA reported" in str(error):
                raise
            print(f"{name} is left out: {error}")


if __name__ == "__main__":
    main()
