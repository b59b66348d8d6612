"""`ls.evaluate`."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import torch

from langsplat_st.evaluation import own_methods
from langsplat_st.evaluation.results import Results
from langsplat_st.evaluation.run import EvaluationSettings
from langsplat_st.evaluation.scenes import evaluate_scenes
from langsplat_st.raster import checks
from langsplat_st.render.spp import methods_of, parse_spps
from langsplat_st.scene import Scene
from langsplat_st.support import devices
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.support.progress_bars import progress_bars
from langsplat_st.support.ray_cluster import job_runner
from langsplat_st.support.run_folders import run_folder


def evaluate(
    scenes: Scene | str | PathLike[str] | Sequence[Scene | str | PathLike[str]],
    labels: str | PathLike[str],
    *,
    spp: Iterable[int | str | None] | int | str | None = ("sorted", 1, 4, 16),
    resolve: bool = False,
    methods: own_methods.Functions | None = None,
    seeds: int = 5,
    blend_first: bool = False,
    output: str | PathLike[str] | None = None,
    embedder: str | None = None,
    ray: str | None = None,
    device: str | torch.device | None = None,
    progress: Progress | bool = True,
) -> Results:
    """Scores localisation and segmentation by LangSplat's protocol, as `langsplat-st eval` does.

    Args:
        scenes: An open scene or a scene folder, or a list of those. Different scenes are pooled, and fields of one
            scene are set side by side.
        labels: One scene's folder of labels, or a folder of such folders.
        spp: The ways to render: numbers of samples per pixel, and "sorted" or None. With `methods`, it may be
            empty, and then only those are scored.
        resolve: Whether each number of samples is also run resolved.
        methods: Your own methods, by name. Each is a function from a text and an `ls.Camera` to a heatmap: a tensor
            or an array [H,W] of the camera's size, or [L,H,W] with levels. Its range does not matter. If it has a
            parameter named `scene`, that gets the `ls.Scene`.
        seeds: How many times each number of samples is run.
        blend_first: Whether to render full-width features and score those, as LERF does.
        output: A folder for the log, tables and pictures. If it already has files, they go in a new folder
            inside it. Without it, nothing is written.
        embedder: Where the scenes' text model is, if it has moved.
        ray: "local", or the address of a Ray cluster, to spread the scenes over.
        device: "auto", "cpu", "cuda" or "cuda:N". By default, that of the first open scene, or else "auto".
        progress: True draws progress bars. A function is called with (stage, share done, detail) instead.
    """
    given = [scenes] if isinstance(scenes, Scene | str | PathLike) else list(scenes)
    if not given:
        raise InputError("`scenes` is empty.")
    spps = () if methods and isinstance(spp, Sequence) and not spp else parse_spps(spp)
    functions = own_methods.checked(methods, [str(method) for method in methods_of(spps, resolve)])
    settings = EvaluationSettings(
        spps, checks.integer("seeds", seeds, 1, 1000), blend_first, resolve, functions
    )
    device = device or next((scene.device for scene in given if isinstance(scene, Scene)), "auto")
    resolved = devices.resolve(device)
    sources = [scene if isinstance(scene, Scene) else Path(scene) for scene in given]
    with (
        nullcontext() if output is None else run_folder(Path(output)) as folder,
        job_runner(ray, resolved, cluster_gpus=str(device).lower() != "cpu") as runner,
        progress_bars(progress) as report,
    ):
        return evaluate_scenes(sources, Path(labels), settings, folder, embedder, resolved, runner, report)
