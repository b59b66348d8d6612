"""A picture of a scene from straight above, with its roof taken off."""

import math
from collections.abc import Collection, Mapping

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
        self, renderer: Renderer, up: Tensor, cameras: Collection[Camera], marks: Collection[Tensor] = ()
    ) -> None:
        """Whatever is higher than the `cameras` is left out. The picture takes in each of the points `marks`."""
        splats, self._cameras, self._up = renderer.splats, cameras, up
        outline = Outline.of(splats, "The scene")
        eyes = torch.stack([camera.position for camera in cameras])
        fine = outline.means[outline.widths <= outline.widths.median()]
        self._top = max(float((eyes @ up).quantile(0.9)), float((fine @ up).median()))
        box = UprightBox.along_walls(fine[fine @ up <= self._top], up)
        if marks:
            box = box.widened_to(torch.stack(list(marks)))
        length, width = (box.size[:2] + 0.25 * box.size[:2].mean() + outline.cell).tolist()
        distance = length / 2 / math.tan(math.radians(_DEGREES / 2))
        height = max(_SIDE // 4, round(_SIDE * width / length))
        self._camera = looking(box.centre + distance * up, -up, box.axes[1], _SIDE, height, _DEGREES)
        shown = (splats.means @ up <= self._top) & (splats.scales.amax(1) < 1.5 * outline.cell)
        color = renderer.with_splats(splats.picked(shown)).color(self._camera, None, None, backdrop=1.0)
        self.image = pictures.as_image(color)

    def with_coverage(self, unseen: Tensor) -> Image.Image:
        """The plan with the cameras in blue, and the points `unseen` [P,3] in red."""
        image = Image.blend(
            self.image.convert("L").convert("RGB"), Image.new("RGB", self.image.size, "white"), 0.3
        )
        draw = ImageDraw.Draw(image)
        for place in self._places(unseen[unseen @ self._up <= self._top]):
            draw.circle(place, 1.5, fill="#d62718")
        for camera in self._cameras:
            for x, y in self._places(camera.position[None]):
                dx, dy = (24 * self._camera.viewmat[:2, :3] @ camera.viewmat[2, :3]).tolist()
                draw.line((x, y, x + dx, y + dy), fill="#0b57d0", width=3)
                draw.circle((x, y), 6, fill="#0b57d0")
        caption = "Blue: the views. Red: what none of them sees."
        draw.text((12, 8), caption, fill="black", font_size=24, stroke_width=3, stroke_fill="white")
        return image

    def with_numbers(self, centres: Mapping[int, Tensor]) -> Image.Image:
        """The plan with a dot and a number at each centre [3]. A number moves aside if another is in its way."""
        image = self.image.copy()
        draw, taken = ImageDraw.Draw(image), list[tuple[float, float]]()
        for number, centre in centres.items():
            for x, y in self._places(centre[None]):
                spiral = [(x + 5 * i**0.7 * math.cos(i), y + 5 * i**0.7 * math.sin(i)) for i in range(3, 80)]
                free = (
                    p for p in spiral if all(abs(p[0] - q[0]) > 28 or abs(p[1] - q[1]) > 15 for q in taken)
                )
                taken.append(next(free, spiral[-1]))
                draw.line((x, y, *taken[-1]), fill="#d62718")
                draw.circle((x, y), 3, fill="#d62718")
                draw.text(
                    taken[-1],
                    str(number),
                    "black",
                    anchor="mm",
                    font_size=15,
                    stroke_width=2,
                    stroke_fill="white",
                )
        return image

    def place_of(self, point: Tensor) -> list[float]:
        """Where a point [3] is, as fractions of the picture's width and height."""
        x, y, z = self._camera.K @ (self._camera.viewmat[:3, :3] @ point + self._camera.viewmat[:3, 3])
        return (torch.stack([x / self.image.width, y / self.image.height]) / z).clamp(0, 1).tolist()

    def _places(self, points: Tensor) -> list[list[int]]:
        places, in_view = self._camera.locate(points)
        return places[in_view].tolist()
