"""The server's half of the viewport, which static/viewport.js calls."""

import threading
from dataclasses import dataclass, field

import torch

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.hang_ups import require_listener
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import MAX_SIDE, SceneRequest, Selection, ViewRequest
from langsplat_st.asking.finding import THRESHOLD
from langsplat_st.editing.close_ups import from_all_sides
from langsplat_st.editing.log import Edits
from langsplat_st.evaluation.asked import labelled_query
from langsplat_st.fields.queries import FOUND
from langsplat_st.geometry import Camera
from langsplat_st.render import pictures
from langsplat_st.render.live import LiveView
from langsplat_st.scene import Scene
from langsplat_st.sharing.page import static, walls_of
from langsplat_st.support.caches import RecentValues
from langsplat_st.things.thing import Thing
from langsplat_st.views.paths import distance_to_subject
from langsplat_st.views.poses import Pose

_RESTING_SPP, _CATCHING_UP_SPP = 4, 8
_KEPT_VISITORS = 12  # visitors whose accumulated samples are kept
_AT_ONCE = 3
_MARKED = 0.62  # the heat that a selection is drawn with, which is yellow
_SIDE_PIXELS = 256


@dataclass
class _Visitor:
    lock: threading.Lock = field(default_factory=threading.Lock)
    shown: tuple[Selection, Edits] | None = None
    view: LiveView | None = None


class Viewport:
    def __init__(self, library: Library, selections: Selections) -> None:
        self._library, self._selections = library, selections
        self._visitors: RecentValues[str, _Visitor] = RecentValues(_KEPT_VISITORS)

    def create(self) -> None:
        # Answers have turns of their own, so that a slow one never stops the picture.
        drawing, answering = threading.Semaphore(_AT_ONCE), threading.Semaphore(_AT_ONCE)
        functions = [served(self.stand, drawing), served(self.frame, drawing), served(self.answer, answering)]
        part("viewport", functions, static("orbit.js") + static("steering.js"))

    def stand(self, request: SceneRequest) -> Reply:
        scene = self._library[request.scene].scene
        camera = scene.cameras[scene.find_view(request.view or scene.first_view)]
        pose = Pose.of(camera, distance_to_subject(scene.renderer, camera))
        return {"pose": pose.model_dump(), "up": scene.up.tolist(), "walls": walls_of(scene)}

    def frame(self, request: ViewRequest) -> Reply:
        selection, scene = request.selection, self._library[request.selection.scene].scene.frozen()
        camera = request.pose.camera(scene.up, request.width, request.height)
        visitor = self._visitors.get(request.visitor, lambda _: _Visitor())
        is_marked = selection.edits is not None or selection.thing is not None or selection.click is not None
        threshold = THRESHOLD if is_marked else selection.threshold
        # A heatmap is the same whatever the threshold and instance, so a change to either must not restart it.
        if selection.mode == "highlight" and not is_marked:
            selection = selection.model_copy(
                update={"threshold": THRESHOLD, "instance": None, "guess": False}
            )
        with visitor.lock:
            is_forgotten = visitor.view is None
            if visitor.view is None or visitor.shown != (selection, scene.edits):
                visitor.view = self._live_view(scene, selection, is_marked)
                visitor.shown = selection, scene.edits
            color, heat = visitor.view.draw(camera, 1 if request.moving else _RESTING_SPP)
            # Others have pushed this visitor's samples out. Twice as many as before keep the picture improving.
            while is_forgotten and visitor.view.samples < min(visitor.view.sharp_at, 2 * request.samples):
                require_listener()
                color, heat = visitor.view.draw(camera, _CATCHING_UP_SPP)
            samples, sharp_at = visitor.view.samples, visitor.view.sharp_at
        image = pictures.as_image(color) if heat is None else pictures.heat_over(color, heat, None, threshold)
        picture = pictures.data_url(image, 75 if request.moving else 92)
        return {"picture": picture, "samples": samples, "sharp": samples >= sharp_at}

    def answer(self, request: ViewRequest) -> Reply:
        selection, scene = request.selection, self._library[request.selection.scene].scene.frozen()
        finding, instances = self._selections.finding(selection), self._selections.instances(selection)
        chosen, camera = self._selections.chosen(selection), request.pose.camera(scene.up, 96, 72)
        heat, score = (
            finding.heat_at(selection.level or None) if finding else None,
            self._selections.score(selection),
        )
        reply: Reply = {
            "found": score >= FOUND,
            "score": score,
            "level": selection.level or (finding and finding.level),
            "instances": [_listed(instance) for instance in instances],
            "boxed": [_boxed(instance, heat) for instance in chosen],
            "in_view": bool(instances)
            and (selection.thing is not None or _is_in_view(scene, instances[0], camera)),
            "pose": request.pose.model_dump(),
            "notes": list(filter(None, [finding.understood, finding.reason])) if finding else [],
        }
        if finding and selection.edits is None and (ring := self._scored_peak(selection, request.view)):
            reply |= {"ring": ring, "in_view": True}
        if selection.edits is not None:
            instance, note = self._selections.mended(selection)
            alone = scene.renderer.with_splats(scene.renderer.splats.picked(instance.gaussians))
            sides = from_all_sides(alone, scene.up, _SIDE_PIXELS, 4)
            reply |= {"notes": [note], "sides": pictures.data_url(pictures.as_image(sides), 88)}
        return reply

    def _scored_peak(self, selection: Selection, view: str) -> list[float] | None:
        """If the view has a label for the text: the point in the scene that its hit or miss is scored on."""
        entry = self._library[selection.scene]
        scene, view = entry.scene, view or entry.scene.first_view
        if selection.level or entry.scene.edits or not labelled_query(entry.labels.get(view), selection.text):
            return None
        where = scene.query(selection.text, view, size=MAX_SIDE).view
        pixel = torch.tensor([*where.heatmap_peak, 0.5]) + 0.5
        gaussian = scene.gaussian_at(where.camera, *pixel[:2].tolist())
        reach = 1.0 if gaussian is None else (scene.splats.means[gaussian] - where.camera.position).norm()
        ray = where.camera.viewmat[:3, :3].T @ torch.linalg.solve(where.camera.K, pixel)
        return (where.camera.position + reach * ray / ray.norm()).tolist()

    def _live_view(self, scene: Scene, selection: Selection, is_marked: bool) -> LiveView:
        renderer, finding = scene.renderer.with_depth(selection.depth), self._selections.finding(selection)
        if selection.mode == "highlight" and not is_marked:
            is_found = self._selections.score(selection) >= FOUND
            return LiveView(
                renderer, finding.heat_at(selection.level or None) if finding and is_found else None
            )
        if not (chosen := self._selections.chosen(selection)):
            return LiveView(renderer)
        members = scene.members(chosen)
        if selection.mode == "highlight":
            return LiveView(renderer, _MARKED * members)
        return LiveView(renderer, shown=members if selection.mode == "isolate" else ~members)


def _listed(instance: Thing) -> Reply:
    pose = Pose.facing(instance.camera, instance.points)
    return {"score": instance.score, "gaussians": len(instance.gaussians), "pose": pose.model_dump()}


def _boxed(instance: Thing, heat: torch.Tensor | None) -> Reply:
    """`peak` is the Gaussian nearest to the centroid of the hottest tenth, or of those that are as hot."""
    ids = instance.gaussians
    own = torch.ones(len(ids)) if heat is None else heat[ids]
    hottest = instance.points[own >= own.topk(len(ids) // 10 + 1).values[-1]]
    return {
        **{name: getattr(instance, name) for name in ("id", "name", "kind", "room")},
        "size": instance.size.tolist(),
        "whole": instance.parent and instance.parent.id,
        "corners": instance.upright.corners.tolist(),
        "peak": hottest[(hottest - hottest.mean(0)).norm(dim=1).argmin()].tolist(),
    }


def _is_in_view(scene: Scene, instance: Thing, camera: Camera) -> bool:
    framed = camera.locate(instance.points)[1].float().mean()
    return bool(framed > 0.8 and torch.isin(scene.renderer.ids(camera).cpu(), instance.gaussians).sum() > 8)
