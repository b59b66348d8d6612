"""A built scene, and the questions that can be put to it."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from os import PathLike
from pathlib import Path
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from langsplat_st import devices, scene_folder
from langsplat_st.answers import Answer, ViewAnswer
from langsplat_st.errors import InputError
from langsplat_st.finding import Finding
from langsplat_st.formats.json_files import validated
from langsplat_st.formats.photo_folders import view_name
from langsplat_st.geometry import Camera, Splats
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.masks import LEVELS
from langsplat_st.language.objects.instances import Instance
from langsplat_st.language.palette import Palette
from langsplat_st.language.peaks import best_level, best_map, peak_of
from langsplat_st.language.queries import QueryEncoder, ScoringSettings, cleaned
from langsplat_st.planning.up import up_of_cameras
from langsplat_st.raster import checks
from langsplat_st.renderer import Renderer, Shot
from langsplat_st.survey import Survey

_KEPT_FINDINGS = 8
_CLICK_SAMPLES = 64
_ROWS_AT_ONCE = 65_536  # of features, so that a GPU never has to hold all that are asked for
_text_models: WeakValueDictionary[tuple, Embedder] = WeakValueDictionary()  # open scenes share them


class Scene:
    """Splats, cameras and a language field.

    Wherever `spp` is taken, None sorts and a number samples. `seed=None` draws new samples at each call.
    """

    def __init__(
        self,
        contents: scene_folder.Contents,
        device: torch.device,
        embedder: str | None = None,
        depth: str = "center",
    ) -> None:
        self.splats, self.cameras = contents.splats, contents.cameras
        self.origin = contents.origin
        self.renderer = Renderer(contents.splats, device, self.origin.near_plane, depth)
        self.field = contents.field.placed_for(device)
        self._embedder_name = embedder
        scoring = validated(ScoringSettings, self.origin.settings.get("scoring"), scene_folder.MANIFEST)
        self.encoder = QueryEncoder(scoring, self._load_embedder, self.field.device)
        self._found = lru_cache(_KEPT_FINDINGS)(self._judged)
        self._selected = lru_cache(_KEPT_FINDINGS)(self._alike)
        self.survey = cache(
            lambda: Survey(self.renderer.but(depth="center"), self.cameras, self.origin.views)
        )
        self.up = torch.tensor(self.origin.up) if self.origin.up else up_of_cameras(self.cameras.values())

    @classmethod
    def open(
        cls,
        folder: str | PathLike[str],
        device: str | torch.device = "cpu",
        embedder: str | None = None,
        depth: str = "center",
    ) -> "Scene":
        """Opens what `langsplat-st build` made.

        Args:
            device: Where to render and to run the text model: "cpu", "cuda" or "auto".
            embedder: Another place to find the text model that the scene was built with.
            depth: The depth mode of every picture, as in `rasterization`.
        """
        return cls(scene_folder.read(Path(folder)), devices.resolve(device), embedder, depth)

    @property
    def first_view(self) -> str:
        """The one that shows the most, where that is known."""
        return next(iter(self.origin.views or self.cameras))

    def find_view(self, name: str) -> str:
        """The key in `cameras` for a view's name, given with or without its photo's extension."""
        return find_view(self.cameras, name)

    def query(
        self,
        text: str,
        view: str | None = None,
        spp: int | None = None,
        seed: int | None = 0,
        size: int | None = None,
    ) -> Answer:
        """Where the text is in the scene, and in one view: by default, the one that shows it best.

        `size` limits the longer side of the heatmap.
        """
        name = None if view is None else self.find_view(view)
        finding, shown_in = self._found(cleaned(text))
        if name is None and shown_in is None:
            name = next((instance.view for instance in finding.instances()), self.first_view)
        name = name or self.origin.views[shown_in or 0]
        original = self.cameras[name]
        camera = original.reduced(size) if size else original
        maps = self._maps(text, camera, spp, seed)
        level = best_level(maps)
        peak = peak_of(maps[level - 1])
        extent = torch.tensor([original.width, original.height])
        centre = (torch.tensor(peak) + 0.5) * extent / torch.tensor([camera.width, camera.height])
        x, y = original.in_photo(centre).long().clamp(min=0).minimum(extent - 1).tolist()
        heat = self.field.absolute(maps[level - 1].contiguous(), lambda: finding.score)
        return Answer(finding, ViewAnswer(name, (x, y), level, camera, heat, peak))

    def find(self, text: str) -> Finding:
        """The part of `query` that is in 3D."""
        return self._found(cleaned(text))[0]

    def gaussian_at(self, camera: Camera, x: float, y: float) -> int | None:
        """The one that has most weight at a point of a picture."""
        K = camera.K.clone()
        K[:2, 2] -= torch.tensor([x - 0.5, y - 0.5])
        # The whole picture's Jacobians would differ a little from this one pixel's, but only for far-off centres.
        ids = self.renderer.ids(Camera(camera.viewmat, K, 1, 1), _CLICK_SAMPLES, seed=0).cpu()
        return int(ids[ids >= 0].mode().values) if (ids >= 0).sum() > _CLICK_SAMPLES / 4 else None

    def select(self, gaussian: int) -> Finding:
        """The thing that a Gaussian is part of, at each level."""
        return self._selected(checks.integer("gaussian", gaussian, 0, len(self.splats) - 1))

    def split(self, instances: Iterable[Instance]) -> tuple[Splats, Splats]:
        """The Gaussians of some instances, and all the others, each in the scene's order."""
        chosen = self.members(instances)
        return self.splats.picked(chosen), self.splats.picked(~chosen)

    def members(self, instances: Iterable[Instance]) -> Tensor:
        """[N] bool."""
        chosen = torch.zeros(len(self.splats), dtype=torch.bool)
        for instance in instances:
            chosen[instance.gaussians] = True
        return chosen

    def relevancy(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[3,H,W] in [0, 1]: a map for each level."""
        return self._maps(text, camera, spp, seed).contiguous()

    def heatmap(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W] in [0, 1]: the relevancy map of the level that answers best. It is dim for an absent thing."""
        return self.field.absolute(
            best_map(self._maps(text, camera, spp, seed)), lambda: self.find(text).score
        )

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
        level, wanted = _checked(level), rows.flatten().long().clamp(min=0)
        features = torch.empty(len(wanted), self.field.width)
        for part, some in zip(features.split(_ROWS_AT_ONCE), wanted.split(_ROWS_AT_ONCE), strict=True):
            part.copy_(self.field.features(level, some))
        return features.view(*rows.shape, self.field.width).mul_((rows >= 0)[..., None])

    def feature_colors(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """[H,W,3] in [0, 1]: the features, through one PCA for the whole scene."""
        return Shot(self.renderer, camera, spp, seed).blend(self.palette.colors(_checked(level)))

    def color(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W,3] in [0, 1]."""
        return self.renderer.color(camera, spp, seed)

    def depth(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """[H,W]: the expected camera z of what each pixel sees, or 0 where it sees nothing."""
        return self.renderer.depth(camera, spp, seed)

    def _maps(self, text: str, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        return self.field.relevancy(self.encoder.encode([text]), Shot(self.renderer, camera, spp, seed))[0]

    def _alike(self, gaussian: int) -> Finding:
        def heat() -> Tensor:
            return torch.stack([self.field.alike(gaussian, level) for level in LEVELS], dim=1)

        return Finding(1.0, heat, self.survey, self.up, gaussian)

    def _judged(self, text: str) -> tuple[Finding, int | None]:
        verdict = self.field.judge(self.encoder.encode([text]), self.survey)
        return Finding(self.encoder.score(verdict.margin), verdict.heat, self.survey, self.up), verdict.view

    @cached_property
    def palette(self) -> Palette:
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
        key = (Embedder, name, revision, built_with.sha256, self.renderer.device)
        embedder = _text_models[key] = _text_models.get(key) or Embedder(name, self.renderer.device, revision)
        if built_with.sha256 not in (None, embedder.id.sha256) or embedder.width != self.field.width:
            raise InputError(
                f"{name}: these are not the weights that the scene was built with ({built_with.name}), "
                "so their scores would mean nothing."
            )
        return embedder


def find_view(views: Collection[str], name: str) -> str:
    for candidate in (name, view_name(name)):
        if candidate in views:
            return candidate
    closest = difflib.get_close_matches(name, views, n=3, cutoff=0)
    raise InputError(f"The scene has no view {name!r}. The closest of its names: {', '.join(closest)}.")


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
