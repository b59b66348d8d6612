"""Builds a scene's language field from its splats and its photos."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from langsplat_st.building.features import FeatureSource, ModelFeatures
from langsplat_st.building.field_builder import FieldBuilder
from langsplat_st.building.forecast import Forecast
from langsplat_st.building.looking.shots import Album
from langsplat_st.building.settings import Settings
from langsplat_st.capture.photos import Picture
from langsplat_st.fields.queries import QueryEncoder
from langsplat_st.fields.text_model import TextModel
from langsplat_st.geometry import Camera, Splats
from langsplat_st.render.renderer import Renderer, near_plane_for
from langsplat_st.scene import storage
from langsplat_st.scene.trees import candidates_of, with_level_floor
from langsplat_st.support.errors import InputError
from langsplat_st.things.choosing import choose_tree
from langsplat_st.things.scorers import FITTED
from langsplat_st.views.choice import choose_views
from langsplat_st.views.plan import ViewPlan
from langsplat_st.views.up import up_of_cameras


@dataclass(frozen=True)
class Source:
    """What a field is built from."""

    name: str
    splats: Splats
    cameras: dict[str, Camera]  # all of these stay in the scene
    # A loader for each usable view. Its argument limits the picture's longer side. None if views are rendered.
    pictures: Mapping[str, Callable[[int], Picture]] | None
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
    progress: Forecast,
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
        names = source.cameras if source.pictures is None else source.pictures
        usable = {name: source.cameras[name] for name in names if name not in source.held_out}
        limits = settings.views.count, settings.views.coverage
        views = list(usable) if source.plan else choose_views(renderer, usable, *limits, progress)
        if not views:
            raise InputError(
                f"{source.name}: no usable view sees any of the {len(source.splats):,} Gaussians."
            )
        album = Album(renderer, usable, source.pictures, views, settings.views.size, settings.views.count)
        up = source.plan.up.direction if source.plan else up_of_cameras(source.cameras.values())
        encoder = None
        if isinstance(features, ModelFeatures) and settings.field.kind == "segments":
            encoder = QueryEncoder(
                settings.scoring, TextModel(features.embedder, features.width, device, None), device
            )
            progress.expect_models(len(views), not encoder.words_path.exists())
        field, views = FieldBuilder(album, up, features, settings, folder, progress).build()
        origin = storage.Origin(
            segmenter=features.segmenter,
            embedder=features.embedder,
            settings=settings.model_dump(mode="json"),
            views=views,
            held_out=sorted(source.held_out),
            **source.record(),
        )
        photos = album.small_photos(views) if encoder else {}
        contents = storage.Contents(source.splats, source.cameras, field, origin, photos=photos)
        if encoder:
            words = encoder.words(progress)
            contents = contents if source.plan else with_level_floor(contents)
            progress("Choosing things", 0, "")
            contents = replace(contents, tree=choose_tree(candidates_of(contents, renderer, words), FITTED))
            progress("Choosing things", 1, "")
        guard()
        storage.write(folder, contents)
        if isinstance(features, ModelFeatures):
            features.tidy()
    return contents
