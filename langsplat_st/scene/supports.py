"""Finds the floor, table top or walls that a thing touches, so that a cut-out leaves them whole."""

import math

import torch
from torch import Tensor

from langsplat_st.geometry.directions import level_frame

_WALL_DIRECTIONS, _MOST_PLANES, _SAMPLES = 90, 4, 4000
_BIN = 0.03  # in radii of the thing
_LEAST_SHARE = 0.08  # of the surroundings, that a plane must hold
# Of a peak's height, the part that stands out. A blunter one is a slope, which level planes would only slice up.
_LEAST_SHARPNESS = 0.6
# Of the thing. A plane that would take more runs through it, as a wall does through a poster.
_MOST_LOST = 0.25


def in_supports(means: Tensor, thing: Tensor, surroundings: Tensor, up: Tensor, radius: float) -> Tensor:
    """[N] bool: the Gaussians that are in or behind a level or upright plane of the surroundings.

    `thing` and `surroundings` [N] mark visible Gaussians that are known to be one or the other.
    """
    frame, turns = level_frame(up), torch.arange(_WALL_DIRECTIONS) * math.pi / _WALL_DIRECTIONS
    normals = torch.cat([frame[2:], torch.stack([turns.cos(), turns.sin()], 1) @ frame[:2]])
    places = (means - means[thing].median(0).values) / radius
    own, around = places[thing], places[surroundings & (places.norm(dim=1) < 1.3)]
    around = around[:: len(around) // _SAMPLES + 1]
    least, supports = max(20, _LEAST_SHARE * len(around)), torch.zeros_like(thing)
    for _ in range(_MOST_PLANES):
        bins = ((normals @ around.T + 1.5) / _BIN).long()
        counts = torch.zeros(len(normals), round(3 / _BIN)).scatter_add_(1, bins, torch.ones(bins.shape))
        # A surface is a sharp peak: it has many more Gaussians than the layers a little way to each side.
        pairs = counts + counts.roll(-1, 1)
        peaks = pairs - torch.maximum(pairs.roll(3, 1), pairs.roll(-3, 1))
        if peaks.max() < least:
            break
        direction, first = divmod(int(peaks.argmax()), peaks.shape[1])
        if peaks.max() < _LEAST_SHARPNESS * pairs[direction, first]:
            break
        offsets, is_near = around @ normals[direction], (bins[direction] - first - 0.5).abs() < 2
        level = offsets[is_near].median()
        thickness = 2 * (offsets[is_near] - level).abs().median() + 0.003
        normal, level = -level.sign() * normals[direction], -level.abs()  # the thing is on the positive side
        heights = own @ normal - level
        if (heights < thickness).float().mean() < _MOST_LOST and heights.quantile(0.02) > -3 * thickness:
            supports |= places @ normal < level + thickness
        around = around[~is_near]
    return supports
