"""The pictures that a build can take: the source's own views, enlarged parts of them, and rendered close-ups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from io import BytesIO
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from langsplat_st.capture.photos import Picture
from langsplat_st.geometry import Camera, Lens, Splats
from langsplat_st.geometry.splats import SH_DC
from langsplat_st.render.renderer import Renderer

ZOOM = 2  # a window has this many times less than its view's width and height
CLOSE_UP_SCALE = 0.75  # of the size that SAM usually sees. A close-up shows few things, and large.
_KEPT_PIXELS = 2**27
_KEPT_SIDE = 960  # of the photos that a scene keeps, for pictures of its things
_SPARES, _LEAST_SPARES = 3, 32  # the photos that later rounds choose from: for each first view, and at least
_DARK = 0.25  # splats whose median colour is darker than this are rendered on white


class Shot(NamedTuple):
    name: str
    view: str  # the source's view that it is part of. For a close-up, the one that shows its subject best.
    camera: Camera  # its size may differ from the picture's
    load: Callable[[], Picture]
    renderer: Renderer  # a close-up's leaves out what stands in front
    is_close_up: bool = False

    @property
    def scale(self) -> float:
        return CLOSE_UP_SCALE if self.is_close_up else 1.0


class Album:
    """Makes shots. Photos are read at once if they fit in memory, so that the build no longer needs their files."""

    def __init__(
        self,
        renderer: Renderer,
        cameras: Mapping[str, Camera],
        photos: Mapping[str, Callable[[int], Picture]] | None,
        first: Sequence[str],
        side: int,
        most_views: int,
    ) -> None:
        """`cameras` are the usable views, and `photos` their loaders, or None if they are to be rendered.

        No picture is larger than `side`. Besides the `first` views, up to `most_views` in all may be used.
        """
        self.renderer, self.is_rendered, self.most_views = renderer, photos is None, most_views
        others = [name for name in cameras if name not in first]
        count = min(len(others), max(_LEAST_SPARES, _SPARES * len(first))) * (most_views > len(first))
        spares = [others[round(i)] for i in np.linspace(0, len(others) - 1, count)]
        shots, pixels = {}, 0
        for name in [*first, *spares]:
            camera = cameras[name].reduced(side)
            pixels += camera.width * camera.height
            load: Callable[[], Picture] = (
                partial(self._rendered, renderer, camera)
                if photos is None
                else partial(self._photo, photos[name], side)
            )
            if pixels <= _KEPT_PIXELS:
                load = cache(load)
                camera = camera if photos is None else load().camera
            shots[name] = Shot(name, name, camera, load, renderer)
        self.first, self.spares = [shots[name] for name in first], [shots[name] for name in spares]

    def small_photos(self, views: Sequence[str]) -> dict[str, np.ndarray]:
        """These views' photos as the bytes of JPEG files, for a scene to keep. A rendered view has none."""
        files = {}
        for shot in () if self.is_rendered else (s for s in (*self.first, *self.spares) if s.name in views):
            image = Image.fromarray(shot.load().pixels.numpy())
            image.thumbnail((_KEPT_SIDE, _KEPT_SIDE))
            image.save(file := BytesIO(), "JPEG", quality=82)
            files[shot.name] = np.frombuffer(file.getvalue(), np.uint8)
        return files

    def window(self, whole: Shot, x: float, y: float, side: int) -> Shot:
        """The part of a view that starts at these fractions of its width and height. A render gets this `side`."""
        camera = _windowed(whole.camera, x, y)[0]

        def cropped() -> Picture:
            picture = whole.load()
            camera, left, top = _windowed(picture.camera, x, y)
            return Picture(
                camera, picture.pixels[top : top + camera.height, left : left + camera.width].clone()
            )

        load = (
            cache(partial(self._rendered, self.renderer, camera.scaled_to(side)))
            if self.is_rendered
            else cropped
        )
        return Shot(f"{whole.name} at {x}, {y}", whole.view, camera, load, self.renderer)

    def close_up(self, view: str, camera: Camera, near_plane: float) -> Shot:
        renderer, name = self.renderer.with_near_plane(near_plane), f"from {camera.viewmat.tolist()}"
        return Shot(
            name, view, camera, cache(partial(self._rendered, renderer, camera)), renderer, is_close_up=True
        )

    def _rendered(self, renderer: Renderer, camera: Camera) -> Picture:
        return rendered(renderer, camera, self._backdrop, max(camera.width, camera.height))

    def _photo(self, load: Callable[[int], Picture], side: int) -> Picture:
        """Fills a photo's masked pixels with a render, so that the models never see what the mask hides."""
        camera, pixels, valid = load(side)
        if valid is not None:
            pixels = torch.where(valid[..., None], pixels, rendered(self.renderer, camera, 0, side).pixels)
        return Picture(camera, pixels)

    @cached_property
    def _backdrop(self) -> float:
        return backdrop_of(self.renderer.splats)


def backdrop_of(splats: Splats) -> float:
    return float((splats.sh[:, 0].amax(1).nanmedian() * SH_DC + 0.5) < _DARK)


def rendered(renderer: Renderer, camera: Camera, backdrop: float, longest_side: int) -> Picture:
    camera = replace(camera.reduced(longest_side), lens=Lens())
    color = renderer.color(camera, None, None, backdrop).nan_to_num()
    return Picture(camera, (color * 255).round().to(torch.uint8).cpu())


def _windowed(camera: Camera, x: float, y: float) -> tuple[Camera, int, int]:
    """The camera of a window, and the window's first column and row."""
    K, left, top = camera.K.clone(), int(x * camera.width), int(y * camera.height)
    K[:2, 2] -= torch.tensor([left, top])
    return (
        replace(camera, K=K, width=max(1, camera.width // ZOOM), height=max(1, camera.height // ZOOM)),
        left,
        top,
    )
