"""Builds a scene's language field from its splats and its photos."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from langsplat_st import scene_folder
from langsplat_st.build.settings import Settings
from langsplat_st.build.view_cache import ViewCache
from langsplat_st.build.view_choice import choose_views
from langsplat_st.errors import InputError
from langsplat_st.formats.photos import Picture
from langsplat_st.geometry import Camera, Splats
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.field import Field
from langsplat_st.language.lifting import Lifter
from langsplat_st.language.segmenter import Segmenter
from langsplat_st.progress import Progress, silent
from langsplat_st.renderer import Renderer

_LIFTING = "Segmenting and embedding"


@dataclass(frozen=True)
class Source:
    """What a field is built from."""

    name: str
    splats: Splats
    cameras: dict[str, Camera]  # all of these stay in the scene
    pictures: Mapping[str, Callable[[int], Picture]]  # the views that may be used; each takes a longest side
    held_out: Collection[str] = ()


def build_scene(
    prepare: Callable[[], Source],
    folder: Path,
    settings: Settings,
    device: torch.device,
    progress: Progress = silent,
) -> scene_folder.Contents:
    """Writes the scene to `folder`, reusing whatever an earlier build left there.

    `prepare` may be slow, and may write in the folder. It runs once the models are known to be at hand.
    """
    scene_folder.check_writable(folder)
    segmenter, embedder = Segmenter(settings.segmenter, device), Embedder(settings.embedder.model, device)
    with scene_folder.locked(folder):
        source = prepare()
        renderer = Renderer(source.splats, device)
        usable = {name: source.cameras[name] for name in source.pictures if name not in source.held_out}
        views = choose_views(source.splats, renderer, usable, settings.views.count, progress)
        if not views:
            raise InputError(f"{source.name}: no camera sees any of the {len(source.splats):,} Gaussians.")
        field = _lift(
            source, views, renderer, ViewCache(folder, settings, segmenter, embedder), settings, progress
        )
        origin = scene_folder.Origin(
            source=source.name,
            segmenter=segmenter.id,
            embedder=embedder.id,
            settings=settings.model_dump(mode="json"),
            views=views,
            held_out=sorted(source.held_out),
        )
        contents = scene_folder.Contents(source.splats, source.cameras, field, origin)
        scene_folder.write(folder, contents)
    return contents


def _lift(
    source: Source,
    views: list[str],
    renderer: Renderer,
    cache: ViewCache,
    settings: Settings,
    progress: Progress,
) -> Field:
    def report(index: int, done: float) -> None:
        progress(_LIFTING, (index + done) / len(views), f"view {index + 1} of {len(views)}")

    lifter = Lifter(len(source.splats), settings.lifting)
    for index, name in enumerate(views):
        report(index, 0)
        picture = source.pictures[name](settings.views.size)
        masks, embeddings = cache.describe(picture.pixels, partial(report, index))
        lifter.add(
            index, renderer.ids(picture.camera, settings.lifting.spp, seed=index).cpu(), masks, embeddings
        )
    report(len(views) - 1, 1)
    if not lifter.lifted_anything:
        raise InputError(f"{source.name}: SAM found nothing on the splats in any of the {len(views)} views.")
    return lifter.field()
