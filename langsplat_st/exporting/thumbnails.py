"""Small pictures of one thing."""

from io import BytesIO

import torch
from PIL import Image, ImageDraw

from langsplat_st.render import pictures
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.scene import Scene
from langsplat_st.things.thing import Thing

SIDE = 256
_FADING = 0.55  # how far the surroundings fade to white
_FRAMING, _LEAST_WIDTH = 1.4, 96  # a crop's width: over the thing's, and in pixels


def thumbnail(scene: Scene, thing: Thing, side: int = SIDE) -> Image.Image:
    """The thing among its surroundings, which are faded."""
    camera = thing.camera.reduced(side)
    own = RenderPass(scene.renderer, camera, None, None).blend(scene.members([thing])[:, None].float())
    color = scene.color(camera)
    return pictures.as_image(color.lerp(torch.ones_like(color), _FADING * (1 - 2 * own).clamp(0, 1)))


def photo_of(scene: Scene, thing: Thing) -> Image.Image | None:
    """The thing, boxed, in the photo that shows it best; or None if the scene keeps no photo that shows it."""
    if not (photos := scene.contents.photos):
        return None
    visibility = scene.as_built.searcher.things.visibility
    view = thing.things.views.get(thing.id) or visibility.best_view(thing.gaussians)
    if view not in photos:
        return None
    photo = Image.open(BytesIO(photos[view].tobytes()))
    places, in_view = scene.cameras[view].resized(*photo.size).locate(scene.splats.means[thing.gaussians])
    if in_view.float().mean() < 0.2:
        return None
    corners = places[in_view][:: len(places) // 5000 + 1].float().quantile(torch.tensor([0.01, 0.99]), dim=0)
    margin = 2 + 0.04 * corners.diff(dim=0).max()
    ImageDraw.Draw(photo).rectangle(
        (corners + margin * torch.tensor([[-1], [1]])).flatten().tolist(), outline="yellow"
    )
    shape, whole = torch.tensor([1, 0.75]), torch.tensor(photo.size).float()
    size = (shape * (_FRAMING * corners.diff(dim=0) / shape).max().clamp(min=_LEAST_WIDTH)).minimum(whole)
    left, top = (corners.mean(0) - size / 2).clamp(min=0).minimum(whole - size).tolist()
    return photo.crop((left, top, left + float(size[0]), top + float(size[1])))
