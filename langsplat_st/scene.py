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
from langsplat_st.language.masks import LEVELS
from langsplat_st.language.palette import Palette
from langsplat_st.language.peaks import best_level, peak_of, strongest
from langsplat_st.language.queries import QueryEncoder, ScoringSettings, lerf_margin
from langsplat_st.raster import checks
from langsplat_st.renderer import Renderer, Shot

_SEARCHED_VIEWS, _SEARCHED_SIDE = 24, 96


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
        self.renderer = Renderer(contents.splats, device, self.origin.near_plane)
        self._embedder_name = embedder
        scoring = validated(ScoringSettings, self.origin.settings.get("scoring"), scene_folder.MANIFEST)
        self.encoder = QueryEncoder(scoring, self._load_embedder)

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

    @property
    def first_view(self) -> str:
        """The one that shows the most, where that is known."""
        return next(iter(self.origin.views or self.cameras))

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
        verdict = self.field.judge(self.encoder.encode([text]))
        name = name or (self.origin.views[verdict.view] if verdict else self._search_views(text))
        original = self.cameras[name]
        camera = original.reduced(size) if size else original
        maps = self.relevancy(text, camera, spp, seed)
        level = best_level(maps)
        peak = peak_of(maps[level - 1])
        extent = torch.tensor([original.width, original.height])
        centre = (torch.tensor(peak) + 0.5) * extent / torch.tensor([camera.width, camera.height])
        x, y = original.in_photo(centre).long().clamp(min=0).minimum(extent - 1).tolist()
        margin = verdict.margin if verdict else float(lerf_margin(maps[level - 1, peak[1], peak[0]]))
        return Answer(
            self.encoder.score(margin), ViewAnswer(name, (x, y), level, camera, maps[level - 1], peak)
        )

    def relevancy(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[3,H,W] in [0, 1]: a map for each level."""
        return self._maps(text, camera, spp, seed).contiguous()

    def heatmap(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W] in [0, 1]: the relevancy map of the level that answers best."""
        maps = self._maps(text, camera, spp, seed)
        return maps[best_level(maps) - 1].contiguous()

    def features(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """[H,W,D]: `gaussian_features`, blended and not scaled back; or a latent field's blend, decoded."""
        return self.field.feature_map(_checked(level), Shot(self.renderer, camera, spp, seed))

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
        features = self.field.features(_checked(level), rows.flatten().long().clamp(min=0)).view(
            *rows.shape, self.field.width
        )
        return features.mul_((rows >= 0)[..., None])

    def feature_colors(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """[H,W,3] in [0, 1]: the features, through one PCA for the whole scene."""
        return Shot(self.renderer, camera, spp, seed).blend(self._palette.colors(_checked(level)))

    def color(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W,3] in [0, 1]."""
        return self.renderer.color(camera, spp, seed)

    def depth(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self.renderer.depth(camera, spp, seed)

    def _maps(self, text: str, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        return self.field.relevancy(self.encoder.encode([text]), Shot(self.renderer, camera, spp, seed))[0]

    def _search_views(self, text: str) -> str:
        """For a field that knows nothing until it is rendered: the best of some small renders."""
        names = list(self.cameras)[:: -(-len(self.cameras) // _SEARCHED_VIEWS)]
        return max(
            names,
            key=lambda name: strongest(self.relevancy(text, self.cameras[name].reduced(_SEARCHED_SIDE))),
        )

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
                f"{name}: the scene's text model is no longer here. Give its place with --model."
            )
        embedder = Embedder(name, self.renderer.device, revision)
        if built_with.sha256 not in (None, embedder.id.sha256) or embedder.width != self.field.width:
            raise InputError(
                f"{name}: these are not the weights that the scene was built with ({built_with.name}), "
                "so their scores would mean nothing."
            )
        return embedder


def distinct_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Scene folders by their names, numbered where two are alike."""
    named: dict[str, Path] = {}
    for folder in folders:
        name = folder.resolve().name
        named[f"{name} ({len(named) + 1})" if name in named else name] = folder
    return named


def _checked(level: int) -> int:
    if level not in LEVELS:
        raise InputError(f"`level` must be 1 (subpart), 2 (part) or 3 (whole), not {level!r}.")
    return int(level)
