"""A camera as a viewer steers it: an eye, a target and a field of view."""

from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.support.errors import InputError

_Coordinate = Annotated[float, Field(ge=-1e15, le=1e15)]


class Pose(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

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

    @classmethod
    def facing(cls, camera: Camera, points: Tensor) -> "Pose":
        """The same, with the target as far away as the middle of `points` [P,3]."""
        return cls.of(camera, float((points.mean(0) - camera.position).norm()))

    def camera(self, up: Tensor, width: int = 640, height: int = 480) -> Camera:
        eye, target = torch.tensor(self.eye), torch.tensor(self.target)
        if not (target - eye).norm() > 0:
            raise InputError("The camera is at the point that it looks at.")
        return looking(eye, target - eye, up, width, height, self.degrees)
