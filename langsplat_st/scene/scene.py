"""A built scene, and the queries and renders that it offers."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from langsplat_st.fields import TreeField
from langsplat_st.fields.base import Match
from langsplat_st.fields.queries import FOUND, Queries, QueryEncoder, ScoringSettings, cleaned
from langsplat_st.fields.text_model import TextModel
from langsplat_st.formats import comments
from langsplat_st.geometry import Camera, Splats, boxes
from langsplat_st.models.masks import LEVELS
from langsplat_st.models.outliner import Sam2Outliner
from langsplat_st.raster import checks
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.scene.answers import Answer, ViewAnswer
from langsplat_st.scene.examples import Example, example_pixels
from langsplat_st.scene.finding import Finding
from langsplat_st.scene.instances import Instance, Kind, with_gaussians
from langsplat_st.scene.inventory import Inventory, Thing
from langsplat_st.scene.mending import clicked_piece
from langsplat_st.scene.names import find_view
from langsplat_st.scene.palette import Palette
from langsplat_st.scene.peaks import best_level, best_map, peak_of
from langsplat_st.scene.phrases import parsed
from langsplat_st.scene.relations import PlacedFinding
from langsplat_st.scene.searching import CONFIRMING_RIVALS, Searcher
from langsplat_st.scene.second_look import second_look
from langsplat_st.support import devices
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import validated
from langsplat_st.views.visibility import SceneVisibility

_KEPT_FINDINGS = 8
_CLICK_SAMPLES = 64
_MOST_VIEWS, _MOST_SCORED_VIEWS = (
    128,
    32,
)  # for visibility; a field with no tree may have to score each one's pixels
_LEAST_PIXELS = 8  # for a thing to count as in view
_ROWS_AT_ONCE = 65_536  # features are computed in chunks, so a GPU never holds the whole result

Click = tuple[Camera | str, float, float]


class Scene:
    """Gaussian splats with cameras and a language field. Get one from `Scene.open` or `ls.build`.

    Methods that render take `spp` and `seed`. `spp=None` uses sorted alpha blending, and a number uses stochastic
    rasterization with that many samples per pixel. A fixed `seed` makes the samples repeatable, and `seed=None` draws
    new ones at each call. Rendered tensors are on `device`.

    A level is 1 (subpart), 2 (part) or 3 (whole). In shapes, N is the number of Gaussians and D the feature width.

    Attributes:
        splats: The Gaussians, on the CPU.
        cameras: The camera of each view, by name.
        name: The scene's name, which is normally that of its folder.
        device: The device that renders.
        up: The up direction [3], in the frame of the splats.
        origin: A record of how the scene was built.
    """

    def __init__(
        self,
        contents: storage.Contents,
        device: torch.device,
        embedder: str | None = None,
        depth: str = "center",
        name: str | None = None,
    ) -> None:
        self.splats, self.cameras = contents.splats_with_up, contents.cameras
        self.origin, self.device, self.name = contents.origin, device, name or contents.origin.source
        self.renderer = Renderer(self.splats, device, self.origin.near_plane, depth)
        self.field = contents.field.placed_for(device)
        scoring = validated(ScoringSettings, self.origin.settings.get("scoring"), storage.MANIFEST)
        text_model = TextModel(self.origin.embedder, self.field.width, device, embedder)
        negatives = self.field.words[-len(scoring.negatives) :] if isinstance(self.field, TreeField) else None
        self.encoder = QueryEncoder(scoring, text_model, self.field.device, negatives)
        most_views = _MOST_VIEWS if isinstance(self.field, TreeField) else _MOST_SCORED_VIEWS
        self.visibility = SceneVisibility(
            self.renderer.with_depth("center"), self.cameras, self.origin.views, most_views
        )
        self._selections: RecentValues[int, Finding] = RecentValues(_KEPT_FINDINGS)
        self.up = torch.tensor(self.splats.up)
        self._searcher = Searcher(self.field, self.encoder, self.visibility, self.up, self.origin)

    @classmethod
    def open(
        cls,
        folder: str | PathLike[str],
        device: str | torch.device = "cpu",
        embedder: str | None = None,
        depth: str = "center",
    ) -> "Scene":
        """Opens a scene that `langsplat-st build` or `ls.build` made.

        Args:
            folder: The scene's folder.
            device: Where to render and to run the text model: "cpu", "cuda", "cuda:N" or "auto".
            embedder: Where the text model that built the scene is, if it has moved. Other weights are refused.
            depth: The depth mode of every render: "center", "plane" or "volume", as in `rasterization`.

        Returns:
            The scene. Its text model is not loaded until the first query.

        Raises:
            InputError: If the folder does not hold a complete, undamaged scene.
        """
        path = Path(folder)
        return cls(storage.read(path), devices.resolve(device), embedder, depth, path.resolve().name)

    @property
    def header(self) -> storage.Header:
        return storage.Header(self.name, self.origin, self.cameras)

    @property
    def contents(self) -> storage.Contents:
        """What the scene's folder holds, on the CPU."""
        field = self.field.placed_for(torch.device("cpu"))
        return storage.Contents(self.splats, self.cameras, field, self.origin)

    @property
    def first_view(self) -> str:
        """The name of the view that shows the most of the scene, or of the first camera if that is not known."""
        return next(iter(self.origin.views or self.cameras))

    def find_view(self, name: str) -> str:
        """The key in `cameras` for a view's name, given with or without its photo's extension."""
        return find_view(self.cameras, name)

    def query(
        self,
        text: str | None = None,
        view: str | None = None,
        spp: int | None = None,
        seed: int | None = 0,
        size: int | None = None,
        *,
        image: Example | None = None,
    ) -> Answer:
        """Finds a text, or the thing in an example picture, in the scene in 3D, and locates it in one view.

        Args:
            text: What to look for, in no more words than the text model reads: about 50.
            view: The name of the view. By default, the view that shows the best match.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            size: A limit on the heatmap's longer side, in pixels. By default it has the view's size.
            image: In place of a text: a picture of the thing, closely cropped. It may be a file, a PIL image, or an
                array [H,W] or [H,W,C] of uint8, uint16, or floats from 0 to 1. Transparent pixels count as black, or as
                white around a dark thing.

        Returns:
            The answer. If nothing matches, its `found` is False and it holds the best guess.

        Raises:
            InputError: If the text has no words or is too long, or the scene has no such view.
        """
        name = None if view is None else self.find_view(view)
        queries, finding = self._asked(text, image, name)
        if isinstance(finding, PlacedFinding):
            name = name or finding.view
        if name is None and finding.match.view is None:
            name = next((instance.view for instance in finding.instances()), self.first_view)
        name = name or self.origin.views[finding.match.view or 0]
        original = self.cameras[name]
        camera = original.reduced(size) if size else original
        render = RenderPass(self.renderer, camera, spp, seed)
        maps = (
            _marked(finding, render)
            if isinstance(finding, PlacedFinding)
            else self.field.relevancy(queries, render)[0]
        )
        level = finding.match.level or best_level(maps)
        peak = peak_of(_on_best_region(maps[level - 1], finding, render))
        extent = torch.tensor([original.width, original.height])
        centre = (torch.tensor(peak) + 0.5) * extent / torch.tensor([camera.width, camera.height])
        x, y = original.in_photo(centre).long().clamp(min=0).minimum(extent - 1).tolist()
        heat = self._dimmed_if_absent(maps[level - 1].contiguous(), finding)
        return Answer(finding, ViewAnswer(name, (x, y), level, camera, heat, peak))

    def query_many(
        self,
        texts: Iterable[str],
        view: str | None = None,
        spp: int | None = None,
        seed: int | None = 0,
        size: int | None = None,
    ) -> list[Answer]:
        """`query` for each of several texts, in order. Every text is checked before any is answered."""
        return [self.query(text, view, spp, seed, size) for text in _several("texts", texts)]

    def mask(self, instances: Instance | Iterable[Instance], camera: Camera) -> Tensor:
        """The pixels of a view in which an instance, or any of several, is what the camera sees.

        Returns:
            A boolean map [H,W]. It is False where something else hides the instance.
        """
        members = self.members([instances] if isinstance(instances, Instance) else instances)
        return RenderPass(self.renderer, camera, None, None).blend(members[:, None].float())[..., 0] > 0.5

    def classify(self, classes: Iterable[str]) -> Tensor:
        """Gives each Gaussian the class that fits it best.

        Args:
            classes: The names of the classes, such as `["floor", "chair"]`.

        Returns:
            An int64 tensor [N] on the CPU: an index into `classes`, or -1 where none of them is found.
        """
        best, labels = torch.full((len(self.splats),), FOUND), torch.full((len(self.splats),), -1)
        for index, finding in enumerate(map(self._searcher.matched, self._class_names(classes))):
            if finding.match.margins:
                scores = self.encoder.scores(finding.match.margins().cpu())
            else:
                scores = finding.score * finding.heat_at()
            labels[scores > best], best = index, best.maximum(scores)
        return labels

    def find(self, text: str, view: str | Camera | None = None) -> Finding:
        """Finds a text in 3D only. This is `query` without the heatmap and peak of a view.

        Args:
            text: What to look for, in up to 500 characters.
            view: The view, or the camera, in which "left" and "right" are meant. By default, the view that shows the
                most of the instances.

        Returns:
            The score, each Gaussian's heat, and the instances.
        """
        if isinstance(view, str):
            return self._searcher.find(text, (self.find_view(view), self.cameras[self.find_view(view)]))
        return self._searcher.find(text, None if view is None else (None, view))

    def inventory(self, classes: Iterable[str] | None = None) -> list[Thing]:
        """Lists every thing in the scene once, with no query. Floors, walls and parts of things are left out.

        Args:
            classes: Names to use in place of the built-in ones. Things that fit none of them are left out.

        Returns:
            The things, by id. A thing has the same id in every call, with any `classes`, until the scene is rebuilt.

        Raises:
            InputError: If the scene's field was imported or trained, and so has no segments.
        """
        return self._inventory.things(None if classes is None else self._class_names(classes))

    def second_look(self, instance: Kind) -> Kind:
        """Checks an instance from up to seven sides, close up, and corrects which Gaussians belong to it.

        This removes what only lay behind it, and adds its back, legs and inside. It runs SAM 2, and takes some seconds
        on a CPU. `extract` and the app do it for every cut-out.

        Args:
            instance: An instance or a thing of this scene.

        Returns:
            The same, with other `gaussians` and a box to match. It is unchanged if too few sides show it clearly.
        """
        renderer, eye = self.visibility.renderer, instance.camera.position
        return self._with_gaussians(
            instance, second_look(renderer, instance.gaussians, eye, self.up, self._outliner)
        )

    def confirms(self, instance: Instance, text: str) -> bool:
        """Whether an instance looks like a text from close up, too.

        A wide view can mislead, because what stands around a thing colours its embedding. This draws the instance from
        three sides, and compares the text with everyday words on those pictures alone.

        Args:
            instance: An instance or a thing of this scene.
            text: What it should be.
        """
        rivals = self._searcher.rivals(instance, parsed(cleaned(text)).thing)
        return rivals is not None and rivals < CONFIRMING_RIVALS

    def refine(
        self,
        thing: Kind,
        add: Iterable[Click] = (),
        remove: Iterable[Click] = (),
        within: Tensor | Sequence[Sequence[float]] | None = None,
    ) -> Kind:
        """Mends a selection by hand. Pieces are added first, then removed, and then the box is applied.

        Args:
            thing: An instance or a thing of this scene. It is not changed.
            add: Points as (camera, x, y), in pixels. The piece that is seen at each one is added. A view's name will
                do for a camera.
            remove: Points on pieces to take away.
            within: Two opposite corners [2,3] of a box, in the coordinates of `Instance.box`. Nothing outside is kept.

        Returns:
            The same, with other `gaussians` and a box to match.

        Raises:
            InputError: If a point shows nothing, or nothing would be left.
        """
        members = self.members([thing])
        for clicks, adding in ((add, True), (remove, False)):
            for view, x, y in clicks:
                camera = view if isinstance(view, Camera) else self.cameras[self.find_view(view)]
                in_picture = 0 <= x <= camera.width and 0 <= y <= camera.height
                if not in_picture or (gaussian := self.gaussian_at(camera, x, y)) is None:
                    raise InputError(
                        f"The point ({x}, {y}) shows nothing, in a view of {camera.width}x{camera.height}."
                    )
                members[clicked_piece(self.field, self.splats, members, gaussian, adding)] = adding
        if within is not None:
            members &= boxes.within(
                self.splats.means, boxes.checked_corners("within", within, self.splats.offset)
            )
        if not members.any():
            raise InputError("Nothing of the thing would be left.")
        return self._with_gaussians(thing, members.nonzero()[:, 0])

    def gaussian_at(self, camera: Camera, x: float, y: float) -> int | None:
        """Finds the Gaussian with the largest blending weight at a point of a picture, estimated by sampling.

        Args:
            camera: The picture's camera.
            x: The distance from the left edge, in pixels. Pixel centres are at 0.5, 1.5 and so on.
            y: The distance from the top edge, likewise.

        Returns:
            The Gaussian's row in `splats`, or None if the pixel is mostly empty.
        """
        K = camera.K.clone()
        K[:2, 2] -= torch.tensor([x - 0.5, y - 0.5])
        # Render only this pixel. Projection Jacobians differ a little from those of the whole picture, but only for
        # Gaussians whose centres are far from the pixel.
        ids = self.renderer.ids(Camera(camera.viewmat, K, 1, 1), _CLICK_SAMPLES, seed=0).cpu()
        return int(ids[ids >= 0].mode().values) if (ids >= 0).sum() > _CLICK_SAMPLES / 4 else None

    def select(self, gaussian: int) -> Finding:
        """Finds the object that a Gaussian is part of, at each level.

        Args:
            gaussian: A row of `splats`, such as `gaussian_at` returns.

        Returns:
            A finding with a score of 1 and a single instance.
        """
        return self._selections.get(
            checks.integer("gaussian", gaussian, 0, len(self.splats) - 1), self._around
        )

    def split(self, instances: Iterable[Instance]) -> tuple[Splats, Splats]:
        """Cuts instances out of the scene's splats. The scene itself is not changed.

        Args:
            instances: Instances that were found in this scene.

        Returns:
            The Gaussians of the instances, and all the other Gaussians. Both keep the scene's order. Of the source
            file's comments, they keep only those that say how to draw or place them.
        """
        chosen, splats = self.members(instances), comments.for_others(self.splats)
        return splats.picked(chosen), splats.picked(~chosen)

    def members(self, instances: Iterable[Instance]) -> Tensor:
        """A mask [N] bool of the Gaussians that belong to any of the instances."""
        chosen = torch.zeros(len(self.splats), dtype=torch.bool)
        for instance in instances:
            chosen[instance.gaussians] = True
        return chosen

    def relevancy(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Renders a text's relevancy at every level. Unlike `heatmap`, it is not dimmed if the text is not found.

        Args:
            text: What to look for.
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            Maps [3,H,W] in [0, 1], for the subpart, part and whole levels.
        """
        return self._maps(text, camera, spp, seed).contiguous()

    def heatmap(self, text: str, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Renders a text's relevancy at the level that matches best.

        In the default field, values are relative to the best match in the scene, and are dimmed to under 0.5 if the
        text is not found. LangSplat's fields and imported features give LERF's relevancy, which stays near 0.5.

        Args:
            text: What to look for.
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            A map [H,W] in [0, 1].
        """
        maps = self._maps(text, camera, spp, seed)
        if not self.field.is_relative:
            return best_map(maps)
        finding = self.find(text, camera)
        level = finding.match.level
        return self._dimmed_if_absent(maps[level - 1].contiguous() if level else best_map(maps), finding)

    def features(
        self, camera: Camera, level: int = 2, spp: int | None = None, seed: int | None = 0
    ) -> Tensor:
        """Renders the language features.

        Args:
            camera: The camera to render from.
            level: 1 (subpart), 2 (part) or 3 (whole).
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            A map [H,W,D] of `gaussian_features`, blended and not normalised again. A LangSplat field instead blends its
                latents, and decodes each pixel to a unit vector.
        """
        return self.field.feature_map(_checked(level), RenderPass(self.renderer, camera, spp, seed))

    def gaussian_features(self, level: int = 2, ids: Tensor | Sequence[int] | None = None) -> Tensor:
        """Returns the language features of Gaussians.

        Args:
            level: 1 (subpart), 2 (part) or 3 (whole).
            ids: Rows of `splats`, in any shape, where -1 gives zeros; or a boolean mask [N]. By default, all rows.

        Returns:
            Features [N,D], or [...,D] for `ids`, on the CPU. Each has unit length, or is zero if the Gaussian has no
                feature.
        """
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
        """Renders the language features as colours, through one PCA for the whole scene.

        Args:
            camera: The camera to render from.
            level: 1 (subpart), 2 (part) or 3 (whole).
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            An RGB image [H,W,3] in [0, 1]. Gaussians with no feature are black.
        """
        return RenderPass(self.renderer, camera, spp, seed).blend(self.palette.colors(_checked(level)))

    def color(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Renders the scene's colours.

        Args:
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            An RGB image [H,W,3] in [0, 1].
        """
        return self.renderer.color(camera, spp, seed)

    def depth(self, camera: Camera, spp: int | None = None, seed: int | None = 0) -> Tensor:
        """Renders a depth map.

        Args:
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.

        Returns:
            A map [H,W] of the expected camera-space z at each pixel, or 0 where the pixel is empty.
        """
        return self.renderer.depth(camera, spp, seed)

    def maps_of(self, text: str, finding: Finding, render: RenderPass) -> Tensor:
        if isinstance(finding, PlacedFinding):
            return _marked(finding, render)
        return self.field.relevancy(self.encoder.encode([parsed(cleaned(text)).thing]), render)[0]

    def _maps(self, text: str, camera: Camera, spp: int | None, seed: int | None) -> Tensor:
        render, phrase = RenderPass(self.renderer, camera, spp, seed), parsed(cleaned(text))
        if phrase.is_about_place:
            return _marked(self.find(text, camera), render)
        return self.field.relevancy(self.encoder.encode([phrase.thing]), render)[0]

    def _asked(self, text: str | None, image: Example | None, view: str | None) -> tuple[Queries, Finding]:
        if text is not None and image is None:
            return self.encoder.encode([parsed(cleaned(text)).thing]), self.find(text, view)
        if text is not None or image is None:
            raise InputError("Give either a text or `image`.")
        queries = self.encoder.encode_image(example_pixels(image))
        return queries, Finding(
            self.field.match(queries, self.visibility), self.encoder.score, self.visibility, self.up
        )

    def _dimmed_if_absent(self, heat: Tensor, finding: Finding) -> Tensor:
        """Scales a relative map by the score, so that a thing which is not found stays under 0.5."""
        return heat * finding.score if self.field.is_relative and not finding.found else heat

    def _around(self, gaussian: int) -> Finding:
        match = Match(1.0, partial(self.field.similarities, gaussian))
        return Finding(match, float, self.visibility, self.up, gaussian)

    def _class_names(self, classes: Iterable[str]) -> list[str]:
        names = _several("classes", classes)
        for reason in filter(None, map(self.encoder.why_unreadable, names)):
            raise InputError(reason)
        return names

    def _with_gaussians(self, instance: Kind, gaussians: Tensor) -> Kind:
        changed = with_gaussians(instance, gaussians, self.visibility, self.up)
        return cast(Kind, changed.measured(self.splats, self.up)) if isinstance(changed, Thing) else changed

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self.field, self.encoder, self.visibility, self.up)

    @cached_property
    def _outliner(self) -> Sam2Outliner:
        return Sam2Outliner(self.origin.segmenter.name if self.origin.segmenter else None, self.device)

    @cached_property
    def palette(self) -> Palette:
        return Palette(self.field)


def _marked(finding: Finding, render: RenderPass) -> Tensor:
    """Maps [3,H,W] that show the finding's own heat."""
    return (
        render.blend(finding.heat[:, :1].contiguous())
        .clamp_(0, 1)
        .permute(2, 0, 1)
        .expand(len(LEVELS), -1, -1)
    )


def _on_best_region(heat: Tensor, finding: Finding, render: RenderPass) -> Tensor:
    """A map of the best match alone if it is in view, or else `heat`. So a larger, weaker match cannot get the peak."""
    if finding.match.regions is None:
        return heat
    best = finding.match.regions(finding.level)[0]
    shares = render.blend_lazily(lambda ids: best.membership(ids)[:, None])[..., 0]
    return shares if (shares > 0.5).sum() >= _LEAST_PIXELS else heat


def _several(name: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError(f"`{name}` must be a list of texts, not one text.")
    return [cleaned(text) for text in texts]


def _checked(level: int) -> int:
    if level not in LEVELS:
        raise InputError(f"`level` must be 1 (subpart), 2 (part) or 3 (whole), not {level!r}.")
    return int(level)
