"""Puts a scene's labelled views through the protocol, by each method and seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from langsplat_st.capture.labels import Label, Truth
from langsplat_st.evaluation import own_methods, protocol
from langsplat_st.evaluation.selection import selection_iou
from langsplat_st.geometry import Camera
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.render.spp import Method, methods_of
from langsplat_st.scene import Scene
from langsplat_st.support import timing

Way = Method | str  # a way of rendering the scene's own heatmaps, or the name of a user's function
SORTED = Method(None)


@dataclass(frozen=True)
class EvaluationSettings:
    spps: Sequence[int | None] = (None, 1, 4, 16)  # None sorts
    seeds: int = 5
    blend_first: bool = False  # render features and then score them, even if the field can score first
    resolve: bool = False  # whether each number of samples is also run resolved
    functions: own_methods.Functions = field(default_factory=dict)

    @property
    def renderings(self) -> list[Method]:
        return methods_of(self.spps, self.resolve)

    @property
    def passes(self) -> list[tuple[Way, int]]:
        ours = [(way, seed) for way in self.renderings for seed in range(self.seeds if way.spp else 1)]
        return [*ours, *((name, 0) for name in self.functions)]


@dataclass(frozen=True)
class Trial:
    """One query of one view, rendered one way."""

    view: str
    query: str
    way: Way
    seed: int
    found: protocol.Localisation
    iou: float | None  # None where the label has only boxes


@dataclass
class Record:
    """All that one scene's evaluation measured."""

    trials: list[Trial] = field(default_factory=list)
    # The time of each stage, for each frame.
    seconds: dict[Way, list[dict[str, float]]] = field(default_factory=dict)
    # For each view in colour: the mean squared difference from the sorted picture, and the seconds that it took.
    colors: dict[Way, list[tuple[float, float]]] = field(default_factory=dict)
    # By view: the fraction of its non-empty pixels that have a feature.
    coverage: dict[str, float] = field(default_factory=dict)
    # The IoU of the selection in 3D, for each query of each view that has a mask.
    selections: list[float] = field(default_factory=list)


# Called for each trial of the first seed, with the camera, the ground truth and the relevancy map of the chosen level.
TrialListener = Callable[[Trial, Camera, Truth, Tensor], None]


def run_protocol(
    scene: Scene,
    labels: Sequence[Label],
    settings: EvaluationSettings,
    on_trial: TrialListener | None,
    report: Callable[[float], None],
) -> Record:
    record = Record()
    for i, label in enumerate(labels):
        view = label.view_among(scene.cameras)
        camera = scene.cameras[view].resized(label.width, label.height)
        masks = {
            text: protocol.filled(truth.polygons, label.width, label.height)
            for text, truth in label.queries.items()
            if len(truth.polygons) == len(truth.boxes)
        }
        record.coverage[view] = _coverage(scene, camera)
        heatmaps = _heatmaps(scene, list(label.queries), camera, settings)
        if settings.renderings:
            record.selections += [selection_iou(scene, text, camera, mask) for text, mask in masks.items()]
            _compare_colors(scene, camera, settings.renderings, record)
        for method in settings.renderings if i == 0 else ():  # so that timings exclude compiling and loading
            heatmaps(method, 0, camera.reduced(32))

        for j, (way, seed) in enumerate(settings.passes):
            report((i + j / len(settings.passes)) / len(labels))
            with timing.recording(scene.renderer.device) as seconds:
                with timing.stage("decoding"):
                    maps = heatmaps(way, seed, camera)
                with timing.stage("scoring"):
                    photographed = [camera.as_photographed(own.nan_to_num()).contiguous() for own in maps]
                    trials = [
                        Trial(view, text, way, seed, *_scored(levels.numpy(), truth, masks.get(text)))
                        for (text, truth), levels in zip(label.queries.items(), photographed, strict=True)
                    ]
            record.trials += trials
            record.seconds.setdefault(way, []).append(dict(seconds))
            if on_trial and seed == 0:
                for trial, levels in zip(trials, photographed, strict=True):
                    on_trial(trial, camera, label.queries[trial.query], levels[trial.found.level - 1])
    report(1)
    return record


def _heatmaps(
    scene: Scene, texts: list[str], view: Camera, settings: EvaluationSettings
) -> Callable[[Way, int, Camera], Sequence[Tensor]]:
    """A function from a method, a seed and a camera to each text's maps [L,H,W] on the CPU."""
    if settings.renderings:
        relevancy = (
            partial(scene.field.blended_relevancy, scene.encoder.encode(texts))
            if settings.blend_first
            else partial(scene.searcher.maps, [scene.find(text, view) for text in texts])
        )

    def heatmaps(way: Way, seed: int, camera: Camera) -> Sequence[Tensor]:
        if isinstance(way, str):
            return own_methods.maps_of(way, settings.functions[way], scene, texts, camera)
        render = RenderPass(scene.renderer, camera, way.spp, seed, keep=False, resolve=way.resolve)
        return relevancy(render).cpu().unbind()

    return heatmaps


def _compare_colors(scene: Scene, camera: Camera, methods: list[Method], record: Record) -> None:
    exact = scene.color(camera)
    for method in methods:
        scene.color(camera.reduced(32), method.spp, resolve=method.resolve)
        with timing.recording(scene.device) as seconds, timing.stage("color"):
            image = scene.color(camera, method.spp, resolve=method.resolve)
        record.colors.setdefault(method, []).append(
            (float((image - exact).square().mean()), sum(seconds.values()))
        )


def _scored(
    maps: np.ndarray, truth: Truth, mask: np.ndarray | None
) -> tuple[protocol.Localisation, float | None]:
    smooth = protocol.smoothed(maps)
    iou = None if mask is None else protocol.iou(protocol.segment(maps, smooth)[1], mask)
    return protocol.localise(smooth, truth.boxes), iou


def _coverage(scene: Scene, camera: Camera) -> float:
    """Of the pixels that the splats cover, the share whose weight is mostly on Gaussians that have a feature."""
    known = torch.stack([scene.field.covered(level) for level in LEVELS]).any(0)
    rows = torch.stack([known, torch.ones_like(known)], dim=1).float()
    with_feature, alpha = RenderPass(scene.renderer, camera, None, None).blend(rows).unbind(-1)
    return float(((with_feature > alpha / 2) & (alpha > 0.5)).sum() / (alpha > 0.5).sum().clamp(min=1))
