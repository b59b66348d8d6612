"""Puts a scene's labelled views through the protocol, sorted and at each SPP and seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from langsplat_st.capture.labels import Label, Truth
from langsplat_st.evaluation import protocol
from langsplat_st.evaluation.selection import selection_iou
from langsplat_st.geometry import Camera
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.scene import Scene
from langsplat_st.support import timing


@dataclass(frozen=True)
class EvaluationSettings:
    spps: Sequence[int | None] = (None, 1, 4, 16)  # None sorts
    seeds: int = 5
    blend_first: bool = False  # render features and then score them, even if the field can score first

    @property
    def passes(self) -> list[tuple[int | None, int]]:
        return [(spp, seed) for spp in self.spps for seed in range(1 if spp is None else self.seeds)]


@dataclass(frozen=True)
class Trial:
    """One query of one view, rendered one way."""

    view: str
    query: str
    spp: int | None
    seed: int
    found: protocol.Localisation
    iou: float | None  # None where the label has only boxes


@dataclass
class Record:
    """All that one scene's evaluation measured."""

    trials: list[Trial] = field(default_factory=list)
    # By SPP: the time of each stage, for each frame.
    seconds: dict[int | None, list[dict[str, float]]] = field(default_factory=dict)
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
        relevancy = (
            partial(scene.field.blended_relevancy, scene.encoder.encode(list(label.queries)))
            if settings.blend_first
            else partial(scene.searcher.maps, [scene.find(text, camera) for text in label.queries])
        )
        masks = {
            text: protocol.filled(truth.polygons, label.width, label.height)
            for text, truth in label.queries.items()
            if len(truth.polygons) == len(truth.boxes)
        }
        record.coverage[view] = _coverage(scene, camera)
        record.selections += [selection_iou(scene, text, camera, mask) for text, mask in masks.items()]
        for spp in settings.spps if i == 0 else ():  # warm up, so that timings exclude compiling and loading
            relevancy(RenderPass(scene.renderer, camera.reduced(32), spp, 0, keep=False))

        for j, (spp, seed) in enumerate(settings.passes):
            report((i + j / len(settings.passes)) / len(labels))
            with timing.recording(scene.renderer.device) as seconds:
                with timing.stage("decoding"):
                    maps = relevancy(RenderPass(scene.renderer, camera, spp, seed, keep=False)).cpu()
                with timing.stage("scoring"):
                    photographed = camera.as_photographed(maps.nan_to_num()).contiguous()
                    trials = [
                        Trial(view, text, spp, seed, *_scored(levels.numpy(), truth, masks.get(text)))
                        for (text, truth), levels in zip(label.queries.items(), photographed, strict=True)
                    ]
            record.trials += trials
            record.seconds.setdefault(spp, []).append(dict(seconds))
            if on_trial and seed == 0:
                for trial, levels in zip(trials, photographed, strict=True):
                    on_trial(trial, camera, label.queries[trial.query], levels[trial.found.level - 1])
    report(1)
    return record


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
