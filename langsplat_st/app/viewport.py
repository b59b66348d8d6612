"""The server's half of the viewport, which static/viewport.js calls.

These calls skip Gradio's queue and its limits, so they have limits of their own.
"""

import base64
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import torch

from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import Pose, Selection, ViewRequest
from langsplat_st.render import pictures
from langsplat_st.render.live import LiveView
from langsplat_st.scene import Scene
from langsplat_st.scene.finding import THRESHOLD
from langsplat_st.scene.instances import Instance, upright_corners
from langsplat_st.support.errors import InputError, LangSplatError
from langsplat_st.views.paths import distance_to_subject

SHARP = 96  # the samples per pixel after which a still camera's picture is no longer refined
_RESTING_SPP = 3
_KEPT_VISITORS = 12  # visitors whose accumulated samples are kept; any other visitor starts again from none
_AT_ONCE = 3

Reply = dict[str, Any]


@dataclass
class _Visitor:
    lock: threading.Lock = field(default_factory=threading.Lock)
    selection: Selection | None = None
    view: LiveView | None = None


class Viewport:
    def __init__(self, library: Library) -> None:
        self._library, self._lock, self._turns = library, threading.Lock(), threading.Semaphore(_AT_ONCE)
        self._visitors: OrderedDict[str, _Visitor] = OrderedDict()

    def server_functions(self) -> list[Callable[[Any], Reply]]:
        return [self._served(method) for method in (self.stand, self.frame, self.answer, self.pick)]

    def stand(self, data: Any) -> Reply:
        """The pose of the named view, or of the first view if the name is empty, and the scene's up direction."""
        if not (isinstance(data, dict) and all(isinstance(data.get(key), str) for key in ("scene", "view"))):
            raise InputError("The request must name a scene and a view.")
        scene = self._library[data["scene"]].scene
        camera = scene.cameras[scene.find_view(data["view"][:1000] or scene.first_view)]
        distance = distance_to_subject(scene.renderer, camera)
        return {"pose": Pose.of(camera, distance).model_dump(), "up": scene.up.tolist()}

    def frame(self, data: Any) -> Reply:
        request = ViewRequest.sent(data)
        scene, selection, visitor = (
            self._library[request.selection.scene].scene,
            request.selection,
            self._visitor(request.visitor),
        )
        # Highlighting accumulates the same samples whatever the threshold and instance, so a change to either must not
        # restart it.
        if selection.mode == "highlight":
            selection = selection.model_copy(update={"threshold": THRESHOLD, "instance": None})
        with visitor.lock:
            if visitor.view is None or visitor.selection != selection:
                visitor.view, visitor.selection = _live_view(scene, selection), selection
            color, heat = visitor.view.draw(request.camera(scene), 1 if request.moving else _RESTING_SPP)
            samples = visitor.view.samples
        image = (
            pictures.as_image(color)
            if heat is None
            else pictures.heat_over(color, heat, None, request.selection.threshold)
        )
        image.save(jpeg := BytesIO(), "JPEG", quality=75 if request.moving else 92)
        return {
            "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
            "samples": samples,
            "sharp": samples >= SHARP,
        }

    def answer(self, data: Any) -> Reply:
        request = ViewRequest.sent(data)
        scene, selection = self._library[request.selection.scene].scene, request.selection
        if (finding := selection.finding(scene)) is None:
            return {"instances": []}
        camera, heat = request.camera(scene).reduced(96), finding.heat_at(selection.level or None)
        ids = scene.renderer.ids(camera, 1, seed=0).cpu()

        def in_view(instance: Instance) -> bool:
            framed = camera.locate(scene.splats.means[instance.gaussians])[1].float().mean()
            return bool(framed > 0.8 and torch.isin(ids, instance.gaussians).sum() > 8)

        return {
            "found": finding.found,
            "score": finding.score,
            "notes": list(filter(None, [finding.understood, finding.reason])),
            "level": selection.level or finding.level,
            "instances": [
                _described(scene, i, heat) | {"in_view": in_view(i)} for i in selection.instances(scene)
            ],
        }

    def pick(self, data: Any) -> Reply:
        request = ViewRequest.sent(data)
        scene = self._library[request.selection.scene].scene
        x, y = request.point
        return {"clicked": scene.gaussian_at(request.camera(scene), x * request.width, y * request.height)}

    def _visitor(self, name: str) -> _Visitor:
        with self._lock:
            visitor = self._visitors[name] = self._visitors.pop(name, _Visitor())
            if len(self._visitors) > _KEPT_VISITORS:
                self._visitors.popitem(last=False)
        return visitor

    def _served(self, method: Callable[[Any], Reply]) -> Callable[[Any], Reply]:
        def call(data: Any) -> Reply:
            try:
                with self._turns:
                    return method(data)
            except LangSplatError as error:
                return {"error": str(error)}

        call.__name__ = method.__name__
        return call


def _live_view(scene: Scene, selection: Selection) -> LiveView:
    renderer = scene.renderer.with_depth(selection.depth)
    try:
        finding = selection.finding(scene)
    except InputError:  # `answer` reports the bad query; the scene is still drawn
        finding = None
    if finding is None or selection.mode == "highlight":
        return LiveView(
            renderer, finding.heat_at(selection.level or None) if finding and finding.found else None
        )
    chosen = selection.chosen(scene)
    members = scene.members(chosen)
    return LiveView(renderer, shown=members if selection.mode == "isolate" and chosen else ~members)


def _described(scene: Scene, instance: Instance, heat: torch.Tensor) -> Reply:
    """An instance as JSON for the browser. `peak` is the Gaussian nearest to the centroid of the hottest tenth."""
    ids, camera = instance.gaussians, instance.camera
    hottest = scene.splats.means[ids[heat[ids].topk(len(ids) // 10 + 1).indices]]
    return {
        "score": instance.score,
        "gaussians": len(ids),
        "corners": upright_corners(scene.splats, ids, scene.up).tolist(),
        "peak": hottest[(hottest - hottest.mean(0)).norm(dim=1).argmin()].tolist(),
        "pose": Pose.of(
            camera, float((scene.splats.means[ids].mean(0) - camera.position).norm())
        ).model_dump(),
    }
