"""Decides what kind of scene some splats are: a place to walk in, things on a floor, or a lone object.

The shape of the Gaussians suggests an up direction and places to stand. Pictures of the floor then confirm or refute
them, since the flat face of an object looks like ground by its shape alone, and its hollow like a room.
"""

from dataclasses import dataclass, replace

import torch
from torch.nn.functional import normalize

from langsplat_st.geometry import Splats
from langsplat_st.render.renderer import Renderer
from langsplat_st.views import viewpoints
from langsplat_st.views.floors import Floor
from langsplat_st.views.outline import Outline
from langsplat_st.views.up import CONVENTION, FROM_SURFACES, Up, find_up
from langsplat_st.views.walk import Walk, find_walk

_MOST_PROBED = 1_000_000  # larger scenes are thinned to this many Gaussians, to try many cameras quickly
_LEAST_THINGS_HEIGHT = 2  # in cells of the outline. Anything lower is the relief of an object's face.
# No picture tells an empty, made-up room from a box. It is a room if it is as high as one in metres, and all floor.
_ROOM_METRES, _ROOM_BARE, _ROOM_UNROOFED = (2.1, 4.0), 0.15, 0.05
# What encloses a room. `Floor` defines these measures.
_LEAST_WALLED, _MOST_UNROOFED, _MOST_IN_THE_OPEN = 0.25, 0.2, 0.8
_LEAST_FULLNESS = 0.8  # a patch of ground is about convex, unlike the face of a guitar or a chair
_WIDE_BARE = 0.25  # it takes this much bare ground to overrule what the scene's shape suggests
_HAZE_WIDTHS = 10  # a Gaussian is haze if it is this many times as wide as the typical one
_MOST_HAZE = 0.6  # the fraction of the pictures from round about that may be haze
_USUAL_UPS = (CONVENTION, (0.0, 0.0, 1.0))


@dataclass(frozen=True, eq=False)
class Layout:
    outline: Outline
    up: Up
    walk: Walk | None  # None unless the scene is a place
    probe: Renderer  # a quick likeness of the scene, without its sky
    is_lone: bool  # whether views from round about will do, because nothing surrounds the subject

    @classmethod
    def of(cls, renderer: Renderer, name: str, up: Up | None = None) -> "Layout":
        """Up is `up`, or else what the file declares, or else estimated."""
        outline = Outline.of(renderer.splats, name)
        up, probe = up or declared_up(renderer.splats), _probe(renderer, outline)
        is_estimated, up = up is None, up or find_up(outline)
        walk = find_walk(outline, up.direction)
        if walk and _is_a_place(walk, probe, outline, up):
            return cls(outline, up, walk, probe, False)
        floor = Floor.of(probe, outline, up.direction)
        if inside := _walk_in_room(floor, outline, up):
            return cls(outline, up, inside, probe, False)

        is_surrounded = outline.has_background or _is_hazy(probe, outline, up)
        # Surroundings leave the ground no shape of its own to be judged by.
        has_floor = (
            (floor.is_open_ground or floor.is_sharper_above) if is_surrounded else _is_ground(floor, outline)
        )
        if not is_estimated or up.reason != FROM_SURFACES:
            is_hollow = walk is not None and not has_floor
            return cls(outline, up, None, probe, is_hollow or not is_surrounded)
        if not (has_floor and floor.is_sharper_above):
            over = Up(-up.direction, FROM_SURFACES)
            other_side = Floor.of(probe, outline, over.direction)
            if not has_floor and (inside := _walk_in_room(other_side, outline, over)):
                return cls(outline, over, inside, probe, False)
            if _is_upside_down(floor, other_side, outline):
                up, has_floor = over, True
        if has_floor:
            return cls(outline, up, None, probe, not is_surrounded)

        # The largest surfaces of a corridor are its walls, so the usual directions get a try too.
        for usual in (Up(torch.tensor(direction), FROM_SURFACES) for direction in _USUAL_UPS if walk):
            other = find_walk(outline, usual.direction)
            if other and other.is_roofed and _is_a_place(other, probe, outline, usual):
                return cls(outline, usual, other, probe, False)
        assumed = Up(torch.tensor(CONVENTION), "assumed, since it is an object with no floor")
        return cls(outline, assumed, None, probe, walk is not None or not is_surrounded)


def up_of_splats(splats: Splats, name: str) -> Up:
    """The up direction that planned views will have."""
    return declared_up(splats) or Layout.of(Renderer(splats, "cpu"), name).up


def declared_up(splats: Splats) -> Up | None:
    if splats.up is None:
        return None
    return Up(normalize(torch.tensor(splats.up, dtype=torch.float32), dim=0), "as the file says")


def _is_ground(floor: Floor, outline: Outline) -> bool:
    """Whether it is a patch of ground, or a table top, with things on it."""
    has_things = floor.is_open_ground and floor.things_height >= _LEAST_THINGS_HEIGHT * outline.cell
    return has_things and floor.fullness >= _LEAST_FULLNESS


def _is_upside_down(floor: Floor, other_side: Floor, outline: Outline) -> bool:
    """The reflections under a shiny floor pass for things on it. But the side that was captured is the sharper."""
    is_sharper = other_side.is_sharper_above and not floor.is_sharper_above
    return is_sharper and other_side.bare >= _WIDE_BARE and _is_ground(other_side, outline)


def _is_hazy(probe: Renderer, outline: Outline, up: Up) -> bool:
    """Whether views from round about would show more blur than subject."""
    ring = viewpoints.around(outline, up.direction)[::4]
    ids = torch.cat([probe.ids(camera.reduced(48), spp=1, seed=0).cpu().flatten() for camera in ring])
    widths = probe.splats.scales[ids[ids >= 0]].median(1).values
    return bool((widths > _HAZE_WIDTHS * outline.widths.median()).float().mean() > _MOST_HAZE)


def _walk_in_room(floor: Floor, outline: Outline, up: Up) -> Walk | None:
    """None unless walls and a roof hide a wide floor with things on it. The room may be small, or cluttered."""
    is_enclosed = floor.unroofed <= _MOST_UNROOFED and floor.in_the_open <= _MOST_IN_THE_OPEN
    is_furnished = floor.bare >= _WIDE_BARE and floor.things > 0
    is_a_room = is_enclosed and is_furnished and floor.walled >= _LEAST_WALLED and floor.is_seen_from_within
    return find_walk(outline, up.direction, floor.height) if is_a_room else None


def _is_a_place(walk: Walk, probe: Renderer, outline: Outline, up: Up) -> bool:
    """Whether pictures confirm that the walk leads through a place."""
    floor = Floor.of(probe, outline, up.direction, walk.storey_height)
    if floor.is_seen_from_within:
        return True
    if floor.is_open:
        # Wide ground has things on it, or along it. A small patch is best seen from round about, unless it has both.
        # A roof over open ground is that of a hollow thing.
        is_lined = floor.walled >= _LEAST_WALLED and not walk.is_roofed
        return (floor.is_open_ground or is_lined) if walk.is_large else (floor.is_open_ground and is_lined)
    is_closed = floor.bare >= _ROOM_BARE and floor.unroofed <= _ROOM_UNROOFED
    return is_closed and _ROOM_METRES[0] <= floor.height <= _ROOM_METRES[1]


def _probe(renderer: Renderer, outline: Outline) -> Renderer:
    """Of a large scene it has every few Gaussians, enlarged so that surfaces stay opaque."""
    splats = renderer.splats
    is_sky = (splats.means - outline.centre).norm(dim=1) > 0.9 * outline.sky_distance
    rows = (~is_sky).nonzero()[:, 0]
    step = -(-len(rows) // _MOST_PROBED)
    if step == 1 and len(rows) == len(splats):
        return renderer
    some = splats.picked(rows[::step])
    return renderer.with_splats(replace(some, scales=some.scales * step**0.5))
