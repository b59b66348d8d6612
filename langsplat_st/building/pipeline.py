"""Builds a scene's language field from its splats and its photos."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from langsplat_st.building.features import FeatureSource, ModelFeatures
from langsplat_st.building.field_builder import FieldBuilder
from langsplat_st.building.settings import Settings
from langsplat_st.capture.photos import Picture
from langsplat_st.fields import SegmentField
from langsplat_st.fields.queries import QueryEncoder
from langsplat_st.fields.text_model import TextModel
from langsplat_st.geometry import Camera, Splats
from langsplat_st.render.renderer import Renderer, near_plane_for
from langsplat_st.scene import storage
from langsplat_st.scene.trees import candidates_of
from langsplat_st.support.errors import InputError
from langsplat_st.support.progress import Progress
from langsplat_st.things.choosing import choose_tree
from langsplat_st.things.scorers import FITTED
from langsplat_st.views.choice import choose_views
from langsplat_st.views.plan import ViewPlan

_KEPT_PIXELS = 2**27


@dataclass(frozen=True)
class Source:
    """What a field is built from."""

    name: str
    splats: Splats
    cameras: dict[str, Camera]  # all of these stay in the scene
    # A loader for each usable view. Its argument limits the picture's longer side.
    pictures: Mapping[str, Callable[[int], Picture]]
    held_out: Collection[str] = ()
    plan: ViewPlan | None = None  # set if the views were planned for a splat file with no photos
    is_trained: bool = False  # whether this build trained the splats

    def record(self) -> dict[str, Any]:
        """The fields of `storage.Origin` that describe this source."""
        known: dict[str, Any] = {
            "source": self.name,
            "near_plane": near_plane_for(self.splats.means),
            "is_trained": self.is_trained,
        }
        return known | (
            {
                "up": self.plan.up.direction.tolist(),
                "coverage": self.plan.coverage,
                "is_partial": self.plan.is_partial,
            }
            if self.plan
            else {}
        )


def build_scene(
    prepare: Callable[[], Source],
    folder: Path,
    settings: Settings,
    features: FeatureSource,
    device: torch.device,
    progress: Progress,
    guard: Callable[[], None],
) -> storage.Contents:
    """Writes the scene to `folder`, reusing whatever an earlier build left there.

    `prepare` may be slow, and may write in the folder, so it runs only once the folder is locked. `guard` raises an
    error if the folder has a scene that may not be replaced. One may have appeared since the caller last checked.
    """
    with storage.locked(folder):
        guard()
        source = prepare()
        renderer = Renderer(source.splats, device)
        usable = {name: source.cameras[name] for name in source.pictures if name not in source.held_out}
        limits = settings.views.count, settings.views.coverage
        views = list(usable) if source.plan else choose_views(renderer, usable, *limits, progress)
        if not views:
            raise InputError(
                f"{source.name}: no usable view sees any of the {len(source.splats):,} Gaussians."
            )
        pictures = {
            name: partial(_completed, source.pictures[name], settings.views.size, renderer) for name in views
        }
        if (
            len(views) * settings.views.size**2 <= _KEPT_PIXELS
        ):  # so that the build no longer needs its source's files
            pictures = {name: partial(lambda kept: kept, load()) for name, load in pictures.items()}
        field = FieldBuilder(pictures, features, renderer, settings, folder, progress).build()
        origin = storage.Origin(
            segmenter=features.segmenter,
            embedder=features.embedder,
            settings=settings.model_dump(mode="json"),
            views=views,
            held_out=sorted(source.held_out),
            **source.record(),
        )
        contents = storage.Contents(source.splats, source.cameras, field, origin)
        if isinstance(features, ModelFeatures) and isinstance(field, SegmentField):
            encoder = QueryEncoder(
                settings.scoring, TextModel(features.embedder, field.width, device, None), device
            )
            words = encoder.words(progress)
            progress("Choosing things", 0, "")
            contents = replace(contents, tree=choose_tree(candidates_of(contents, renderer, words), FITTED))
            progress("Choosing things", 1, "")
        guard()
        storage.write(folder, contents)
    return contents


def _completed(load: Callable[[int], Picture], side: int, renderer: Renderer) -> Picture:
    """Fills a photo's masked pixels with a render, so that the models never see what the mask hides."""
    camera, pixels, valid = load(side)
    if valid is not None:
        render = (255 * renderer.color(camera, None, None).nan_to_num()).round().to(torch.uint8).cpu()
        pixels = torch.where(valid[..., None], pixels, render)
    return Picture(camera, pixels)
