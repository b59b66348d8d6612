"""A built scene, and the questions that can be put to it."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from langsplat_st import devices, scene_folder
from langsplat_st.errors import InputError
from langsplat_st.formats.json_files import validated
from langsplat_st.formats.photo_folders import view_name
from langsplat_st.geometry import Camera
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.palette import Palette
from langsplat_st.language.peaks import best_level_and_peak
from langsplat_st.language.relevancy import Scorer, ScoringSettings
from langsplat_st.raster import checks
from langsplat_st.renderer import Renderer


@dataclass(frozen=True, eq=False)
class ViewAnswer:
    name: str
    peak: tuple[int, int]  # (x, y) in the original photo's pixels
    level: int  # 1 subpart, 2 part or 3 whole
    camera: Camera  # of the heatmap
    heatmap: Tensor  # [H,W] in [0, 1]
    heatmap_peak: tuple[int, int]  # differs from `peak` if the heatmap is reduced or the lens distorts


@dataclass(frozen=True, eq=False)
class Answer:
    score: float  # in [0, 1]; above 0.5, the text fits the best segments better than "object" or "stuff" does
    view: ViewAnswer

    def as_json(self) -> dict[str, Any]:
        view = {"name": self.view.name, "peak": list(self.view.peak), "level": self.view.level}
        return {"score": self.score, "view": view}

    def summary(self) -> str:
        x, y = self.view.peak
        return f"The best match is at ({x}, {y}) in view {self.view.name}, with score {self.score:.2f}."


class Scene:
    """Splats, cameras and a language field.

    Wherever `spp` is taken, None sorts and a number samples. `seed=None` draws new samples at each call.
    """

    def __init__(
        self, contents: scene_folder.Contents, device: torch.device, embedder: str | None = None
    ) -> None:
        self.splats, self.cameras = contents.splats, contents.cameras
        self.field, self.origin = contents.field, contents.origin
        self.renderer = Renderer(contents.splats, device)
        self._embedder_name = embedder
        scoring = validated(ScoringSettings, self.origin.settings.get("scoring"), scene_folder.MANIFEST)
        self._scorer = Scorer(self.field.table, scoring, self._load_embedder)

    @classmethod
    def open(
        cls, folder: str | PathLike[str], device: str | torch.device = "cpu", embedder: str | None = None
    ) -> "Scene":
        """Opens what `langsplat-st build` made.

        Args:
            device: Where to render and to run the text model: "cpu", "cuda" or "auto".
            embedder: Another place to find the text model that the scene was built with.
        """
        return cls(scene_folder.read(Path(folder)), devices.resolve(device), embedder)

    def find_view(self, name: str) -> str:
        """The key in `cameras` for a view's name, given with or without its photo's extension."""
        for candidate in (name, view_name(name)):
            if candidate in self.cameras:
                return candidate
        closest = difflib.get_close_matches(name, self.cameras, n=3, cutoff=0)
        raise InputError(f"The scene has no view {name!r}. The closest of its names: {', '.join(closest)}.")

    def query(
        self,
        text: str,
        view: str | None = None,
        spp: int | None = None,
        seed: int | None = 0,
        size: int | None = None,
    ) -> Answer:
        """Where the text is in one view: by default, the one whose photo showed it best.

        `size` limits the longer side of the heatmap.
        """
        name = None if view is None else self.find_view(view)
        match = self._scorer.match(text)
        name = name or self.origin.views[int(self.field.segment_views[match.relevancy.argmax()])]
        original = self.cameras[name]
        camera = original.reduced(size) if size else original
        maps = self.relevancy(text, camera, spp, seed)
        level, peak = best_level_and_peak(maps)
        extent = torch.tensor([original.width, original.height])
        centre = (torch.tensor(peak) + 0.5) * extent / torch.tensor([camera.width, camera.height])
        x, y = original.in_photo(centre).long().clamp(min=0).minimum(extent - 1).tolist()
        return Answer(match.score, ViewAnswer(name, (x, y), level, camera, maps[level - 1], peak))

    def relevancy(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[3,H,W] in [0, 1]: a map for each level."""
        rows = self.field.relevancy(self._scorer.match(text).relevancy)
        return self.renderer.blend(rows, camera, spp, seed).clamp_(0, 1).permute(2, 0, 1).contiguous()

    def heatmap(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W] in [0, 1]: the relevancy map of the level that answers best."""
        maps = self.relevancy(text, camera, spp, seed)
        return maps[best_level_and_peak(maps)[0] - 1]

    def features(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """[H,W,D]: `gaussian_features`, blended. Pixels are not scaled back to unit length."""
        return self.renderer.blend_wide(
            lambda ids, channels: self.field.features(level, ids, channels),
            self.field.width,
            camera,
            spp,
            seed,
        )

    def gaussian_features(self, level: int = 2, ids: Tensor | Sequence[int] | None = None) -> Tensor:
        """[N,D] on the CPU, or the rows asked for. Each has unit length, or is zero if nothing is known."""
        count = len(self.splats)
        rows = torch.arange(count) if ids is None else torch.as_tensor(ids).cpu()
        if rows.dtype == torch.bool and rows.shape == (count,):
            rows = rows.nonzero()[:, 0]
        if rows.numel() and (
            rows.is_floating_point() or rows.dtype == torch.bool or rows.min() < -1 or rows.max() >= count
        ):
            raise InputError(f"`ids` must be whole numbers from 0 to {count - 1}, or -1 for none.")
        checks.fits_in_memory((rows.numel(), self.field.width), rows.device)
        features = self.field.features(level, rows.flatten().long()).view(*rows.shape, self.field.width)
        return features.mul_((rows >= 0)[..., None])

    def feature_colors(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """[H,W,3] in [0, 1]: the features, through one PCA for the whole scene."""
        return self.renderer.blend(self._palette.colors(level), camera, spp, seed)

    def color(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W,3] in [0, 1]."""
        return self.renderer.color(camera, spp, seed)

    def depth(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self.renderer.depth(camera, spp, seed)

    @cached_property
    def _palette(self) -> Palette:
        return Palette(self.field)

    def _load_embedder(self) -> Embedder:
        built_with = self.origin.embedder
        name, revision = (
            (self._embedder_name, None) if self._embedder_name else (built_with.name, built_with.revision)
        )
        if not self._embedder_name and built_with.revision is None and not Path(name).exists():
            raise InputError(
                f"{name}: the scene's text model is no longer here. Give its place with --embedder."
            )
        embedder = Embedder(name, self.renderer.device, revision)
        if embedder.id.sha256 != built_with.sha256:
            raise InputError(
                f"{name}: these are not the weights that the scene was built with ({built_with.name}), "
                "so their scores would mean nothing."
            )
        return embedder
