"""`ls.build`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import torch

from langsplat_st.building.request import BuildRequest, carry_out
from langsplat_st.geometry import Camera
from langsplat_st.raster import checks
from langsplat_st.scene import Scene
from langsplat_st.support import devices
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.support.progress_bars import progress_bars
from langsplat_st.support.ray_cluster import job_runner


def build(
    source: str | PathLike[str],
    output: str | PathLike[str],
    *,
    splats: str | PathLike[str] | None = None,
    preset: str | PathLike[str] = "default",
    set: Mapping[str, object] | Sequence[str] = (),
    hold_out: str | PathLike[str] | None = None,
    steps: int | None = None,
    views: int | None = None,
    up: str | Sequence[float] | None = None,
    region: str | Sequence[float] | Sequence[Sequence[float]] | torch.Tensor | None = None,
    cameras: str | PathLike[str] | Mapping[str, Camera] | Sequence[Camera] | None = None,
    segmenter: str | PathLike[str] | None = None,
    model: str | PathLike[str] | None = None,
    features: str | PathLike[str] | None = None,
    autoencoder: str | PathLike[str] | None = None,
    reuse_features: bool = True,
    spz_frame: str | None = None,
    lod: int | None = None,
    overwrite: bool = False,
    ray: str | None = None,
    device: str | torch.device = "auto",
    progress: Progress | bool = True,
) -> Scene:
    """Makes a scene that can be queried, as `langsplat-st build` does. Call it again to resume a stopped build.

    Args:
        source: A splat file, a capture, a folder of photos, a video, or a trained LangSplat model.
        output: The scene folder to write.
        splats: Splats that were trained on the capture. Without them, new ones are trained first.
        preset: "default", "fast", "quality", "langsplat", or the path of a TOML file.
        set: Changes to the preset, such as `{"views.size": 800}` or `["views.size=800"]`.
        hold_out: A folder of labels. The views that it labels are not used.
        steps: The number of training steps, if splats are trained.
        views: How many views to segment. By default, enough to cover the scene.
        up: The up direction of a splat file, such as "+z" or (0, -1, 0.2). By default it is estimated.
        region: For a splat file: two opposite corners of a box, in its coordinates. Views are planned for that alone.
        cameras: For a splat file: the views to choose from, in place of planned ones. A list or a mapping of
            `Camera`, or the path of a cameras.json, a transforms.json or a COLMAP model.
        segmenter: The SAM weights: a name on Hugging Face, or a path.
        model: The open_clip model, likewise.
        features: A .npy file with a ready feature for each Gaussian, [N,D], or one for each level, [3,N,D]. Give
            their `model` to ask with texts. Without it, the scene is asked with a vector or a click.
        autoencoder: The best_ckpt.pth of a LangSplat model, if it is not beside the model.
        reuse_features: Whether to use a capture's language_features/ folder in place of running the models.
        spz_frame: The coordinate frame of an SPZ file, as in `load_splats`.
        lod: The level of detail of a streamed SOG, as in `load_splats`.
        overwrite: Whether to replace a scene that was built from another source.
        ray: "local", or the address of a Ray cluster, to run the models on.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: True draws progress bars. A function is called with (stage, share done, detail) instead.

    Returns:
        The scene, open on `device`.
    """
    shorthands = [f"segmenter.model={segmenter}"] if segmenter else []
    if views is not None:
        shorthands += [f"views.count={checks.integer('views', views, 1, 10_000)}", "views.coverage=1"]
    request = BuildRequest(
        source=Path(source),
        output=Path(output),
        splats=_path(splats),
        preset=str(preset),
        changes=[*_as_texts(set), *shorthands],
        hold_out=_path(hold_out),
        steps=steps,
        model=None if model is None else str(model),
        features=_path(features),
        autoencoder=_path(autoencoder),
        reuse_features=reuse_features,
        spz_frame=spz_frame,
        lod=lod,
        overwrite=overwrite,
        region=region,
        cameras=_named(cameras),
        up=up if up is None or isinstance(up, str) else ",".join(str(float(x)) for x in up),
    )
    resolved = devices.resolve(device)
    with (
        job_runner(ray, resolved, cluster_gpus=str(device).lower() != "cpu") as runner,
        progress_bars(progress) as report,
    ):
        contents = carry_out(request, resolved, runner, report)
    return Scene(contents, resolved, name=request.output.resolve().name, folder=request.output.absolute())


def _path(path: str | PathLike[str] | None) -> Path | None:
    return None if path is None else Path(path)


def _named(
    cameras: str | PathLike[str] | Mapping[str, Camera] | Sequence[Camera] | None,
) -> Path | Mapping[str, Camera] | None:
    if cameras is None or isinstance(cameras, str | PathLike):
        return _path(cameras)
    named = cameras if isinstance(cameras, Mapping) else {f"view_{n:02}": c for n, c in enumerate(cameras, 1)}
    if not named or not all(isinstance(camera, Camera) for camera in named.values()):
        raise InputError("`cameras` must hold one or more of `ls.Camera`.")
    return named


def _as_texts(changes: Mapping[str, object] | Sequence[str]) -> list[str]:
    if not isinstance(changes, Mapping):
        return [changes] if isinstance(changes, str) else list(changes)
    return [
        f"{name}={','.join(value) if isinstance(value, list | tuple) else value}"
        for name, value in changes.items()
    ]
