"""The inventory panel."""

import threading

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import SceneRequest
from langsplat_st.exporting import inventory as inventory_files
from langsplat_st.render.pictures import data_url
from langsplat_st.views.floor_plan import FloorPlan
from langsplat_st.views.poses import Pose

_THUMBNAIL_SIDE = 160


class _ThingRequest(SceneRequest):
    thing: int


def create(library: Library, selections: Selections) -> None:
    def inventory(request: SceneRequest) -> Reply:
        scene = library[request.scene].scene
        things, listed = [], scene.inventory()
        centres = [thing.corners.mean(0) for thing in listed]
        plan = FloorPlan(scene.renderer, scene.up, scene.cameras.values(), centres)
        for thing, centre in zip(listed, centres, strict=True):
            means = scene.splats.means[thing.gaussians]
            pose = Pose.facing(thing.camera, means).model_dump()
            things.append(
                {
                    "id": thing.id,
                    "name": thing.name,
                    "doubtful": thing.doubtful,
                    "pose": pose,
                    "place": plan.place_of(centre),
                }
            )
        return {"things": things, "plan": data_url(plan.image, 80)}

    def thumbnail(request: _ThingRequest) -> Reply:
        scene, thing = library[request.scene].scene, selections.thing(request.scene, request.thing)
        return {"picture": data_url(inventory_files.thumbnail(scene, thing, _THUMBNAIL_SIDE), 80)}

    turns = threading.Semaphore(2)
    part("things", [served(inventory, turns), served(thumbnail, turns)])
