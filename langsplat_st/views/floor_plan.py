"""A picture of a scene from straight above, with its roof taken off."""

import math
from collections.abc import Collection

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.geometry.camera import Camera, looking
from langsplat_st.render import pictures
from langsplat_st.render.renderer import Renderer
from langsplat_st.views.outline import Outline

_SIDE = 1600
_DEGREES = 8  # so narrow that the picture has almost no perspective


class FloorPlan:
    def __init__(
        self,
        renderer: Renderer,
        up: Tensor,
        cameras: Collection[Camera],
        marks: Collection[Tensor] = (),
        along: Tensor | None = None,
    ) -> None:
        """Whatever is higher than the `cameras` is left out. The picture takes in each of the points `marks`.

        If the direction `along` the walls is given, it takes in only those, and its sides run that way.
        """
        splats, self._cameras, self._up = renderer.plain.splats, cameras, up
        outline = Outline.of(splats, "The scene")
        eyes = torch.stack([camera.position for camera in cameras])
        fine = outline.means[outline.widths <= outline.widths.median()]
        self.top = max(float((eyes @ up).quantile(0.9)), float((fine @ up).median()))
        if along is None:
            box = UprightBox.along_walls(fine[fine @ up <= self.top], up)
        else:
            box = UprightBox(
                next(iter(marks)), torch.stack([along, torch.linalg.cross(up, along), up]), torch.zeros(3)
            )
        if marks:
            box = box.widened_to(torch.stack(list(marks)))
        length, width = (box.size[:2] + 0.25 * box.size[:2].mean() + outline.cell).tolist()
        distance = length / 2 / math.tan(math.radians(_DEGREES / 2))
        height = max(_SIDE // 4, round(_SIDE * width / length))
        self._camera = looking(box.centre + distance * up, -up, box.axes[1], _SIDE, height, _DEGREES)
        self.pitch = length / _SIDE  # the side of a pixel, in the scene
        shown = (splats.means @ up <= self.top) & (splats.scales.amax(1) < 1.5 * outline.cell)
        color = renderer.with_splats(splats.picked(shown)).color(self._camera, None, None, backdrop=1.0)
        self.image = pictures.as_image(color)

    def with_coverage(self, unseen: Tensor) -> Image.Image:
        """The plan with the cameras in blue, and the points `unseen` [P,3] in red."""
        image = Image.blend(
            self.image.convert("L").convert("RGB"), Image.new("RGB", self.image.size, "white"), 0.3
        )
        draw = ImageDraw.Draw(image)
        for place in self._places(unseen[unseen @ self._up <= self.top]):
            draw.circle(place, 1.5, fill="#d62718")
        for camera in self._cameras:
            for x, y in self._places(camera.position[None]):
                dx, dy = (24 * self._camera.viewmat[:2, :3] @ camera.viewmat[2, :3]).tolist()
                draw.line((x, y, x + dx, y + dy), fill="#0b57d0", width=3)
                draw.circle((x, y), 6, fill="#0b57d0")
        caption = "Blue: the views. Red: what none of them sees."
        draw.text((12, 8), caption, fill="black", font_size=24, stroke_width=3, stroke_fill="white")
        return image

    def pixels_of(self, points: Tensor) -> list:
        """Where points [...,3] are in the picture, as (x, y)."""
        seen = (points @ self._camera.viewmat[:3, :3].T + self._camera.viewmat[:3, 3]) @ self._camera.K.T
        return (seen[..., :2] / seen[..., 2:]).tolist()

    def _places(self, points: Tensor) -> list[list[int]]:
        places, in_view = self._camera.locate(points)
        return places[in_view].tolist()
