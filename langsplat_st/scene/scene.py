"""A built scene, and the queries and renders that it offers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from langsplat_st.asking.answers import Answer, ViewAnswer
from langsplat_st.asking.examples import Example, example_pixels
from langsplat_st.asking.finding import Finding
from langsplat_st.asking.peaks import best_level, best_map
from langsplat_st.asking.relations import PlacedFinding
from langsplat_st.editing.mending import clicked_piece
from langsplat_st.editing.second_look import second_look
from langsplat_st.fields.palette import Palette
from langsplat_st.fields.queries import QueryEncoder, ScoringSettings, cleaned
from langsplat_st.fields.text_model import TextModel
from langsplat_st.formats import comments
from langsplat_st.geometry import Camera, Splats, boxes
from langsplat_st.models.masks import LEVELS
from langsplat_st.models.segmenter import DEFAULT_MODEL, Segmenter
from langsplat_st.raster import checks
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.scene.editable import Editable
from langsplat_st.scene.names import find_view
from langsplat_st.scene.states import Built
from langsplat_st.support import devices
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import validated
from langsplat_st.things.scorers import FITTED, Weights
from langsplat_st.things.thing import Thing
from langsplat_st.things.tree import THING

_CLICK_SAMPLES = 64
_CONFIRMED = 0.8  # the score from which a match counts as confirmed
_ROWS_AT_ONCE = 65_536  # features are computed in chunks, so a GPU never holds the whole result

Click = tuple[Camera | str, float, float]


class Scene(Editable):
    """Gaussian splats with cameras and a language field. Get one from `Scene.open` or `ls.build`.

    Methods that render take `spp` and `seed`. `spp=None` uses sorted alpha blending, and a number uses stochastic
    rasterization with that many samples per pixel. A fixed `seed` makes the samples repeatable, and `seed=None` draws
    new ones at each call. With `resolve`, a sampled picture is smooth but biased.
    Rendered tensors are on `device`. A view's name will do for any `camera`.

    A level is 1 (subpart), 2 (part) or 3 (whole). In shapes, N is the number of Gaussians and D the feature width.

    Attributes:
        splats: The Gaussians, on the CPU. No edit changes them, but everything else honours the edits.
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
        weights: Weights = FITTED,
        folder: Path | None = None,
    ) -> None:
        """Edits are saved in `folder`. With none, they last as long as this object."""
        self.splats, self.cameras = contents.splats_with_up, contents.cameras
        self.origin, self.device, self.name = contents.origin, device, name or contents.origin.source
        renderer = Renderer(self.splats, device, self.origin.near_plane, depth)
        self.field = contents.field.placed_for(device)
        scoring = validated(ScoringSettings, self.origin.settings.get("scoring"), storage.MANIFEST)
        text_model = TextModel(self.origin.embedder, self.field.width, device, embedder)
        self.encoder, self.up = (
            QueryEncoder(scoring, text_model, self.field.device),
            torch.tensor(self.splats.up),
        )
        super().__init__(Built(replace(contents, field=self.field), renderer, self.encoder, weights), folder)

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
        return cls(
            storage.read(path),
            devices.resolve(device),
            embedder,
            depth,
            path.resolve().name,
            folder=path.absolute(),
        )

    @property
    def header(self) -> storage.Header:
        return storage.Header(self.name, self.origin, self.cameras)

    @property
    def contents(self) -> storage.Contents:
        """What the build made, on the CPU."""
        return replace(self._built.contents.on_cpu(), splats=self.splats)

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
        vector: Tensor | np.ndarray | None = None,
        resolve: bool = False,
    ) -> Answer:
        """Finds a text, an example picture or a feature vector in 3D, and locates it in one view.

        Args:
            text: What to look for, in no more words than the text model reads: about 50.
            view: The name of the view. By default, the view that shows the best match.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            size: A limit on the heatmap's longer side, in pixels. By default it has the view's size.
            image: In place of a text: a picture of the thing, closely cropped. It may be a file, a PIL image, or an
                array [H,W] or [H,W,C] of uint8, uint16, or floats from 0 to 1. Transparent pixels count as black, or as
                white around a dark thing.
            vector: In place of a text: an embedding [D] of any length. It is scored as a text's embedding would be. In
                a scene with no text model it is compared by cosine, and always counts as found.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            The answer. If nothing matches, its `found` is False and it holds the best guess.

        Raises:
            InputError: If the text has no words or is too long, or the scene has no such view.
        """
        name = None if view is None else self.find_view(view)
        if sum(asked is not None for asked in (text, image, vector)) != 1:
            raise InputError("Give either a text or `image`, or else `vector`.")
        if vector is not None:
            finding = self.searcher.by_vector(_direction(vector, self.field.width))
        elif image is not None:
            finding = self.searcher.by_picture(example_pixels(image))
        else:
            finding = self.find(text or "", name)
        name = name or (finding.view if isinstance(finding, PlacedFinding) else None)
        name = name or next((instance.view for instance in finding.instances()), self.first_view)
        original = self.cameras[name]
        camera = original.reduced(size) if size else original
        render = self._render(camera, spp, seed, resolve)
        maps = self.searcher.maps([finding], render)[0]
        level = finding.level if finding.is_relative else best_level(maps)
        peak, in_view = finding.peak(maps[level - 1], render)
        extent = torch.tensor([original.width, original.height])
        centre = (torch.tensor(peak) + 0.5) * extent / torch.tensor([camera.width, camera.height])
        x, y = original.in_photo(centre).long().clamp(min=0).minimum(extent - 1).tolist()
        heat = finding.dimmed(maps[level - 1].contiguous())
        return Answer(finding, ViewAnswer(name, (x, y), level, camera, heat, peak, in_view))

    def query_many(
        self,
        texts: Iterable[str],
        view: str | None = None,
        spp: int | None = None,
        seed: int | None = 0,
        size: int | None = None,
        *,
        resolve: bool = False,
    ) -> list[Answer]:
        """`query` for each of several texts, in order. Every text is checked before any is answered."""
        return [self.query(text, view, spp, seed, size, resolve=resolve) for text in _several("texts", texts)]

    def mask(self, instances: Thing | Iterable[Thing], camera: Camera | str) -> Tensor:
        """The pixels of a view in which an instance, or any of several, is what the camera sees.

        Returns:
            A boolean map [H,W]. It is False where something else hides the instance.
        """
        members = self.members([instances] if isinstance(instances, Thing) else instances)
        return self._render(camera, None, None).blend(members[:, None].float())[..., 0] > 0.5

    def classify(self, classes: Iterable[str]) -> Tensor:
        """Gives each Gaussian the class whose instances have it. Of several, the smallest instance counts.

        Args:
            classes: The names of the classes, such as `["floor", "chair"]`.

        Returns:
            An int64 tensor [N] on the CPU: an index into `classes`, or -1 where none of them is found.
        """
        labels = torch.full((len(self.splats),), -1)
        for index, thing in sorted(self._of_classes(classes)[1], key=lambda pair: -len(pair[1].gaussians)):
            labels[thing.gaussians] = index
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
            return self.searcher.find(text, (self.find_view(view), self.cameras[self.find_view(view)]))
        return self.searcher.find(text, None if view is None else (None, view))

    def inventory(self, classes: Iterable[str] | None = None) -> list[Thing]:
        """Lists every thing in the scene once, the surest first. Floors, walls and parts of things are left out.

        Args:
            classes: Texts to search for instead. Whatever they find is listed, under the one that fits it best.

        Returns:
            The things, as edited. Each has the same id in every call, with any `classes`, until the scene is rebuilt.

        Raises:
            InputError: If the scene's field was imported or trained, and so has no segments.
        """
        tree = self._required_tree()
        if classes is None:
            things = [self.searcher.things[node] for node in np.flatnonzero(tree.kinds == THING)]
            return sorted(things, key=lambda thing: -thing.score)
        names, found = self._of_classes(classes)
        if not names:
            raise InputError("`classes` is empty.")
        return [replace(thing, name=names[index]) for index, thing in found]

    def labels(self) -> Tensor:
        """An int64 tensor [N] on the CPU: the id of the smallest thing or surface that has each Gaussian, or 0."""
        tree = self._required_tree()
        return torch.from_numpy(tree.wholes[tree.owners]).long()

    def second_look(self, instance: Thing) -> Thing:
        """Checks an instance from up to seven sides, close up, and corrects which Gaussians belong to it.

        This removes what only lay behind it, and adds its back, legs and inside. It runs SAM, and takes some seconds
        on a CPU. The scene's own thing is not changed.

        Args:
            instance: An instance or a thing of this scene.

        Returns:
            The same, with other `gaussians` and a box to match. It is unchanged if too few sides show it clearly.
        """
        return instance.with_gaussians(second_look(instance, self._segmenter))

    def confirms(self, instance: Thing, text: str) -> bool:
        """Whether an instance is a sure answer to a text: it is mostly the same as one that scores at least 0.8.

        Args:
            instance: An instance or a thing of this scene.
            text: What it should be.
        """
        sure = [other.gaussians for other in self.find(text).instances() if other.score >= _CONFIRMED]
        own = instance.gaussians
        return any(2 * np.isin(own, rows).sum() > max(len(own), len(rows)) for rows in sure)

    def refine(
        self,
        thing: Thing,
        add: Iterable[Click] = (),
        remove: Iterable[Click] = (),
        within: Tensor | Sequence[Sequence[float]] | None = None,
    ) -> Thing:
        """Mends a selection by hand. Pieces are added first, then removed, and then the box is applied.

        Args:
            thing: An instance or a thing of this scene. It is not changed.
            add: Points as (camera, x, y), in pixels. The piece that is seen at each one is added. A view's name will
                do for a camera.
            remove: Points on pieces to take away.
            within: Two opposite corners [2,3] of a box, in the coordinates of `Thing.box`. Nothing outside is kept.

        Returns:
            The same, with other `gaussians` and a box to match.

        Raises:
            InputError: If a point shows nothing, or nothing would be left.
        """
        members = self.members([thing])
        for clicks, adding in ((add, True), (remove, False)):
            for view, x, y in clicks:
                camera = self._camera(view)
                in_picture = 0 <= x <= camera.width and 0 <= y <= camera.height
                if not in_picture or (gaussian := self.gaussian_at(camera, x, y)) is None:
                    raise InputError(
                        f"The point ({x}, {y}) shows nothing, in a view of {camera.width}x{camera.height}."
                    )
                around = [piece for level in LEVELS for piece in self.select(gaussian).instances(level)]
                members[clicked_piece(thing, members, gaussian, around, adding)] = adding
        if within is not None:
            members &= boxes.within(
                self.renderer.splats.means, boxes.checked_corners("within", within, self.splats.offset)
            )
        if not members.any():
            raise InputError("Nothing of the thing would be left.")
        return thing.with_gaussians(members.nonzero()[:, 0])

    def gaussian_at(self, camera: Camera | str, x: float, y: float) -> int | None:
        """Finds the Gaussian with the largest blending weight at a point of a picture, estimated by sampling.

        Args:
            camera: The picture's camera.
            x: The distance from the left edge, in pixels. Pixel centres are at 0.5, 1.5 and so on.
            y: The distance from the top edge, likewise.

        Returns:
            The Gaussian's row in `splats`, or None if the pixel is mostly empty.
        """
        camera = self._camera(camera)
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
        return self.searcher.select(checks.integer("gaussian", gaussian, 0, len(self.splats) - 1))

    def split(self, instances: Iterable[Thing]) -> tuple[Splats, Splats]:
        """Cuts instances out of the scene's splats. The scene itself is not changed.

        Args:
            instances: Instances that were found in this scene.

        Returns:
            The Gaussians of the instances, and all the others of `staged()`. Both keep the scene's order. Of the source
            file's comments, they keep only those that say how to draw or place them.
        """
        stage = self.state.stage
        chosen, splats = (
            self.members(instances)[stage.staged_rows()],
            comments.for_others(stage.staged(fill=True)),
        )
        return splats.picked(chosen), splats.picked(~chosen)

    def members(self, instances: Iterable[Thing]) -> Tensor:
        """A mask [N] bool of the Gaussians that belong to any of the instances."""
        chosen = torch.zeros(len(self.splats), dtype=torch.bool)
        for instance in instances:
            chosen[instance.gaussians] = True
        return chosen

    def relevancy(
        self,
        text: str,
        camera: Camera | str,
        spp: int | None = None,
        seed: int | None = 0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Renders a text's relevancy at every level. Unlike `heatmap`, it is not dimmed if the text is not found.

        Args:
            text: What to look for.
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            Maps [3,H,W] in [0, 1], for the subpart, part and whole levels.
        """
        return self.searcher.maps([self.find(text, camera)], self._render(camera, spp, seed, resolve))[
            0
        ].contiguous()

    def heatmap(
        self,
        text: str,
        camera: Camera | str,
        spp: int | None = None,
        seed: int | None = 0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Renders a text's relevancy at the level that matches best.

        In the default field, values are relative to the best match in the scene, and are dimmed to under 0.5 if the
        text is not found. LangSplat's fields and imported features give LERF's relevancy, which stays near 0.5.

        Args:
            text: What to look for.
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            A map [H,W] in [0, 1].
        """
        finding = self.find(text, camera)
        maps = self.searcher.maps([finding], self._render(camera, spp, seed, resolve))[0]
        return finding.dimmed(maps[finding.level - 1].contiguous()) if finding.is_relative else best_map(maps)

    def features(
        self,
        camera: Camera | str,
        level: int = 2,
        spp: int | None = None,
        seed: int | None = 0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Renders the language features.

        Args:
            camera: The camera to render from.
            level: 1 (subpart), 2 (part) or 3 (whole).
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            A map [H,W,D] of `gaussian_features`, blended and not normalised again. A LangSplat field instead blends its
                latents, and decodes each pixel to a unit vector.
        """
        return self.field.feature_map(_checked(level), self._render(camera, spp, seed, resolve))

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
        self,
        camera: Camera | str,
        level: int = 2,
        spp: int | None = None,
        seed: int | None = 0,
        *,
        resolve: bool = False,
    ) -> Tensor:
        """Renders the language features as colours, through one PCA for the whole scene.

        Args:
            camera: The camera to render from.
            level: 1 (subpart), 2 (part) or 3 (whole).
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            An RGB image [H,W,3] in [0, 1]. Gaussians with no feature are black.
        """
        return self._render(camera, spp, seed, resolve).blend(self.palette.colors(_checked(level)))

    def color(
        self, camera: Camera | str, spp: int | None = None, seed: int | None = 0, *, resolve: bool = False
    ) -> Tensor:
        """Renders the scene's colours.

        Args:
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            An RGB image [H,W,3] in [0, 1].
        """
        return self.renderer.color(self._camera(camera), spp, seed, resolve=resolve)

    def depth(
        self, camera: Camera | str, spp: int | None = None, seed: int | None = 0, *, resolve: bool = False
    ) -> Tensor:
        """Renders a depth map.

        Args:
            camera: The camera to render from.
            spp: Samples per pixel, or None for sorted blending.
            seed: The seed of the samples, or None for new ones.
            resolve: With `spp`, whether to blend each block's winners exactly.

        Returns:
            A map [H,W] of the expected camera-space z at each pixel, or 0 where the pixel is empty.
        """
        return self.renderer.depth(self._camera(camera), spp, seed, resolve=resolve)

    def _of_classes(self, classes: Iterable[str]) -> tuple[list[str], list[tuple[int, Thing]]]:
        """The classes' names, and all that they find, surest first, each with the index of its class."""
        names, found = _several("classes", classes), list[tuple[int, Thing]]()
        for reason in filter(None, map(self.encoder.why_unreadable, names)):
            raise InputError(reason)
        every = [
            (i, t)
            for i, finding in enumerate(map(self.find, names))
            if finding.found
            for t in finding.instances()
        ]
        for index, thing in sorted(every, key=lambda pair: -pair[1].score):
            if not any(torch.equal(thing.gaussians, other.gaussians) for _, other in found):
                found.append((index, thing))
        return names, found

    def _camera(self, camera: Camera | str) -> Camera:
        return self.cameras[self.find_view(camera)] if isinstance(camera, str) else camera

    def _render(
        self, camera: Camera | str, spp: int | None, seed: int | None, resolve: bool = False
    ) -> RenderPass:
        return RenderPass(self.renderer, self._camera(camera), spp, seed, resolve=resolve)

    @cached_property
    def _segmenter(self) -> Segmenter:
        """The build's, or the default one if the build had none, or its files have moved."""
        name = self.origin.segmenter.name if self.origin.segmenter else DEFAULT_MODEL
        has_moved = Path(name).is_absolute() and not Path(name).exists()
        return Segmenter(DEFAULT_MODEL if has_moved else name, self.device)

    @cached_property
    def palette(self) -> Palette:
        return Palette(self.field)


def _several(name: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError(f"`{name}` must be a list of texts, not one text.")
    return [cleaned(text) for text in texts]


def _direction(vector: Tensor | np.ndarray, width: int) -> Tensor:
    values = torch.as_tensor(vector).detach().cpu().double().squeeze()
    if values.numel() != width or values.ndim > 1:
        raise InputError(
            f"`vector` must have the scene's {width} numbers, but its shape is {list(values.shape)}."
        )
    if not 0 < values.norm() < torch.inf:
        raise InputError("`vector` must be finite, and not all zero.")
    return (values / values.norm()).float().view(width)


def _checked(level: int) -> int:
    if level not in LEVELS:
        raise InputError(f"`level` must be 1 (subpart), 2 (part) or 3 (whole), not {level!r}.")
    return int(level)
