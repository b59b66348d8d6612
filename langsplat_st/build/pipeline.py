"""Builds a scene's language field from its splats and its photos."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from langsplat_st import scene_folder
from langsplat_st.build.describers import Describer, Models
from langsplat_st.build.fields import FieldBuilder
from langsplat_st.build.settings import Settings
from langsplat_st.cluster import Cluster
from langsplat_st.errors import InputError
from langsplat_st.formats.arrays import file_digest
from langsplat_st.formats.photos import Picture
from langsplat_st.geometry import Camera, Splats
from langsplat_st.planning.choice import choose_views
from langsplat_st.planning.plan import Plan
from langsplat_st.progress import Progress, silent
from langsplat_st.renderer import Renderer


@dataclass(frozen=True)
class Source:
    """What a field is built from."""

    name: str
    splats: Splats
    cameras: dict[str, Camera]  # all of these stay in the scene
    pictures: Mapping[str, Callable[[int], Picture]]  # the views that may be used; each takes a longest side
    held_out: Collection[str] = ()
    plan: Plan | None = None  # if the cameras are our own
    file: Path | None = None  # of the splats, if they are the user's

    def record(self) -> dict[str, Any]:
        """What a scene's origin keeps of it."""
        known: dict[str, Any] = {"source": self.name, "file_sha256": self.file and file_digest(self.file)}
        return known | (
            {"up": self.plan.up.direction.tolist(), "coverage": self.plan.coverage} if self.plan else {}
        )


def build_scene(
    prepare: Callable[[], Source],
    folder: Path,
    settings: Settings,
    device: torch.device,
    progress: Progress = silent,
    describer: Describer | None = None,
    cluster: Cluster | None = None,
) -> scene_folder.Contents:
    """Writes the scene to `folder`, reusing whatever an earlier build left there.

    `prepare` may be slow, and may write in the folder. It runs once the models are known to be at hand.
    """
    scene_folder.check_writable(folder)
    describer = describer or Models(folder, settings, device, cluster)
    with scene_folder.locked(folder):
        source = prepare()
        renderer = Renderer(source.splats, device)
        usable = {name: source.cameras[name] for name in source.pictures if name not in source.held_out}
        limits = settings.views.count, settings.views.coverage
        views = list(usable) if source.plan else choose_views(renderer, usable, *limits, progress)
        if not views:
            raise InputError(
                f"{source.name}: no usable view sees any of the {len(source.splats):,} Gaussians."
            )
        pictures = {name: source.pictures[name] for name in views}
        field = FieldBuilder(pictures, describer, renderer, settings, folder, progress).build()
        origin = scene_folder.Origin(
            segmenter=describer.segmenter,
            embedder=describer.embedder,
            settings=settings.model_dump(mode="json"),
            views=views,
            held_out=sorted(source.held_out),
            **source.record(),
        )
        contents = scene_folder.Contents(source.splats, source.cameras, field, origin)
        scene_folder.write(folder, contents)
    return contents
