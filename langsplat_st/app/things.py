"""The inventory panel."""

import threading

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import SceneRequest
from langsplat_st.exporting import thumbnails
from langsplat_st.exporting.plan import MARK, Plan
from langsplat_st.render.pictures import data_url
from langsplat_st.views.poses import Pose

_THUMBNAIL_SIDE = 160


class _ThingRequest(SceneRequest):
    thing: int


def create(library: Library) -> None:
    def inventory(request: SceneRequest) -> Reply:
        scene = library[request.scene].scene.frozen()
        plan = Plan(scene, listed := scene.inventory())
        things = [
            {name: getattr(thing, name) for name in ("id", "name", "room", "doubtful")}
            | {"pose": Pose.facing(thing.camera, thing.points).model_dump(), "place": place}
            for thing, place in zip(listed, (plan.marks / plan.image.size).tolist(), strict=True)
        ]
        return {"things": things, "plan": data_url(plan.image, 80), "mark": MARK / plan.image.width}

    def thumbnail(request: _ThingRequest) -> Reply:
        scene = library[request.scene].scene.frozen()
        return {
            "picture": data_url(thumbnails.thumbnail(scene, scene.thing(request.thing), _THUMBNAIL_SIDE), 80)
        }

    turns = threading.Semaphore(2)
    part("things", [served(inventory, turns), served(thumbnail, turns)])
