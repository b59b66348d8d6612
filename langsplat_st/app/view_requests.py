"""What a visitor is looking at. The browser holds this state and sends it with every request, so it is validated."""

from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field

from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.scene import Scene
from langsplat_st.scene.finding import THRESHOLD, Finding
from langsplat_st.scene.instances import Instance
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import validated

MAX_SIDE, MAX_SPP = 1280, 256

_Coordinate = Annotated[float, Field(ge=-1e15, le=1e15)]


class _Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class Pose(_Checked):
    eye: tuple[_Coordinate, _Coordinate, _Coordinate]
    target: tuple[_Coordinate, _Coordinate, _Coordinate]
    degrees: float = Field(ge=1, le=140)  # the field of view across the longer side

    @classmethod
    def of(cls, camera: Camera, distance: float) -> "Pose":
        """The pose that looks through the centre of a camera's picture, at a target `distance` away.

        Its field of view is that of the largest 4:3 frame that fits inside the picture.
        """
        middle = camera.K.inverse() @ torch.tensor([camera.width / 2, camera.height / 2, 1])
        eye, target = camera.position, camera.position + distance * middle @ camera.viewmat[:3, :3]
        half = min(camera.width, camera.height * 4 / 3) / 2 / camera.K[0, 0]
        degrees = float((2 * half.atan()).rad2deg().clamp(1, 140))
        return cls.model_validate({"eye": eye.tolist(), "target": target.tolist(), "degrees": degrees})


class Selection(_Checked):
    """What the visitor has searched for or clicked, and how the result is shown."""

    scene: str = Field(max_length=300)
    text: str = ""
    clicked: int | None = None  # a Gaussian, which takes the place of the text
    level: Literal[0, 1, 2, 3] = 0  # 0 picks the level that matches best
    threshold: float = Field(THRESHOLD, ge=0.05, le=0.95)
    instance: int | None = Field(None, ge=0)  # None is all of them
    mode: Literal["highlight", "isolate", "hide"] = "highlight"
    depth: Literal["center", "plane", "volume"] = "center"

    def finding(self, scene: Scene) -> Finding | None:
        if self.clicked is not None:
            return scene.select(self.clicked)
        return scene.find(self.text) if self.text.strip() else None

    def instances(self, scene: Scene) -> list[Instance]:
        finding = self.finding(scene)
        return finding.instances(self.level or None, self.threshold) if finding else []

    def chosen(self, scene: Scene) -> list[Instance]:
        """The instances to isolate, hide or cut out. A best guess is included only if the visitor picked it."""
        finding, instances = self.finding(scene), self.instances(scene)
        if self.instance is not None:
            return instances[self.instance : self.instance + 1]
        return instances if finding and finding.found else []


class ViewRequest(_Checked):
    selection: Selection
    pose: Pose
    visitor: str = Field("", max_length=64)
    width: int = Field(640, ge=16, le=MAX_SIDE)
    height: int = Field(480, ge=16, le=MAX_SIDE)
    moving: bool = False
    point: tuple[Annotated[float, Field(ge=0, le=1)], Annotated[float, Field(ge=0, le=1)]] = (0.5, 0.5)

    @classmethod
    def sent(cls, data: Any) -> "ViewRequest":
        return validated(cls, data, "The request")

    def camera(self, scene: Scene) -> Camera:
        eye, target = torch.tensor(self.pose.eye), torch.tensor(self.pose.target)
        if not (target - eye).norm() > 0:
            raise InputError("The camera is at the point that it looks at.")
        return looking(eye, target - eye, scene.up, self.width, self.height, self.pose.degrees)
