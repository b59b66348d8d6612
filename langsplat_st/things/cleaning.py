"""Takes out of a segment what only lay behind it or under it, and joins the two sides of one thing."""

import numpy as np
import torch

from langsplat_st.geometry import Splats
from langsplat_st.geometry.directions import level_frame
from langsplat_st.things.neighbours import SEEN_PIXELS, Graph
from langsplat_st.things.sets import Sets

_FEWEST_TRIMMED = 20  # seen Gaussians
# In widths of a segment: how far it may reach behind its middle half, and its unseen Gaussians beyond the seen ones.
_DEEPEST, _UNSEEN_MARGIN = 0.4, 0.1
_LONGEST, _LONGEST_OF_USUAL = (
    0.12,
    8,
)  # a streak is longer than this in widths, and than this many usual Gaussians
_MOST_HELD = 0.3  # of a floor or a ceiling, that a thing may have
_WIDER = 1.3  # a floor reaches this many times as far as what stands on it, unless more of it is seen
_LEAST_LEFT = 0.2  # of a segment without its floor. With less, it was only floor.


def trimmed(splats: Splats, pixels: np.ndarray, rows: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """A segment that was best seen from `eye`, without a trail behind it, far unseen Gaussians, and long streaks."""
    is_seen, means = pixels[rows] >= SEEN_PIXELS, splats.means.numpy()[rows]
    if is_seen.sum() < _FEWEST_TRIMMED:
        return rows
    seen = means[is_seen][:: is_seen.sum() // 1000 + 1]
    ray = np.median(seen, axis=0) - eye
    frame = level_frame(torch.from_numpy(ray / np.linalg.norm(ray).clip(min=1e-30))).numpy()
    low, near, far, high = np.quantile(seen @ frame.T, [0.01, 0.25, 0.75, 0.99], axis=0)
    places, width = means @ frame.T, np.hypot(*(high - low)[:2])
    depth, margin = _DEEPEST * max(width, 3 * (far - near)[2]), _UNSEEN_MARGIN * width
    lengths = np.nan_to_num(splats.scales.numpy()[rows]).max(1)
    is_own = (places[:, 2] >= near[2] - depth) & (places[:, 2] <= far[2] + depth)
    is_own &= is_seen | ((places > low - margin) & (places < high + margin)).all(1)
    return rows[is_own & (lengths <= max(_LONGEST * width, _LONGEST_OF_USUAL * np.median(lengths)))]


def off_the_floor(segments: Sets, floors: Sets, graph: Graph, means: np.ndarray) -> list[np.ndarray]:
    """Each segment's Gaussians. A mask of the whole floor may take in a motorcycle, and then only that is left."""
    rows, both, pixels = list(segments.rows), segments.shared(floors), segments.pixels
    is_held = both.data > _MOST_HELD * floors.sizes[both.col]
    for segment, floor in zip(both.row[is_held], both.col[is_held], strict=True):
        left = graph.main_body(np.setdiff1d(rows[segment], floors.rows[floor]), pixels)
        radii = Sets([left, floors.rows[floor]], pixels).spread(means)[1]
        if (
            _WIDER * radii[0] < radii[1] or pixels[left].sum() < floors.sizes[floor]
        ):  # else it is the thing's own flat base
            rows[segment] = left if pixels[left].sum() > _LEAST_LEFT * segments.sizes[segment] else left[:0]
    return rows


def two_sides(
    segments: Sets, means: np.ndarray, eyes: np.ndarray, names: np.ndarray
) -> list[tuple[int, int]]:
    """Pairs of segments that are one thing seen from opposite `eyes` [S,3]: alike, close, and overlapping little."""
    (centres, radii), ious = segments.spread(means), segments.ious(segments).tocoo()
    rays = (centres - eyes) / np.linalg.norm(centres - eyes, axis=1, keepdims=True).clip(min=1e-30)
    a, b = ious.row, ious.col
    is_pair = (a < b) & (ious.data < 0.3) & ((rays[a] * rays[b]).sum(1) < -0.5) & (names[a] == names[b])
    is_pair &= np.abs(np.log(radii[a] / radii[b])) < 0.2
    is_pair &= np.linalg.norm(centres[a] - centres[b], axis=1) < np.minimum(radii[a], radii[b])
    return list(zip(a[is_pair].tolist(), b[is_pair].tolist(), strict=True))
