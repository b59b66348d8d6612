"""Picks a donor for each Gaussian that the chosen views hardly saw: a visible neighbour of similar colour.

The Gaussian copies its donor's segments. Without this, Gaussians behind or inside an object would show as holes from
any other viewpoint.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from langsplat_st.geometry.splats import SH_DC, Splats

_SEEN_PIXELS = 0.5
_NEIGHBOURS = 8
_COLOR_WEIGHT = 4.0  # a colour difference of 0.25 costs as much as the mean distance to the neighbours
# Trust in a donor falls to zero at a distance of this many of the Gaussian's own widths, plus this fraction of the
# scene's radius.
_REACH_IN_WIDTHS, _REACH_IN_RADII = 6.0, 0.1
_ROWS_AT_ONCE = 65_536


def stand_ins(splats: Splats, visible: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In batches: the ids of unseen Gaussians, the ids of their donors, and a weight (trust) from 0 to 1 for each pair.

    `visible` [N] is the pixels that each Gaussian won. A donor need not be in any segment; otherwise an object's
    segments would spread over the unsegmented floor around it.
    """
    means, seen = splats.means.numpy(), np.flatnonzero(visible >= _SEEN_PIXELS)
    unseen = np.flatnonzero((visible < _SEEN_PIXELS) & np.isfinite(means).all(1))
    if len(seen) == 0 or len(unseen) == 0:
        return
    colors, tree = (SH_DC * splats.sh[:, 0]).nan_to_num().clamp(-0.5, 0.5).numpy(), KDTree(means[seen])
    radius = np.median(np.linalg.norm(means[seen] - np.median(means[seen], axis=0), axis=1))
    for part in np.array_split(unseen, -(-len(unseen) // _ROWS_AT_ONCE)):
        far, near = tree.query(means[part], k=range(1, 1 + min(_NEIGHBOURS, len(seen))), workers=-1)
        unlike = np.linalg.norm(colors[seen[near]] - colors[part, None], axis=2)
        best = (
            np.arange(len(part)),
            (far / (far.mean(1, keepdims=True) + 1e-30) + _COLOR_WEIGHT * unlike).argmin(1),
        )
        reach = _REACH_IN_WIDTHS * splats.scales[part].amax(1).numpy() + _REACH_IN_RADII * radius
        trust = 1 - (far[best] / np.maximum(reach, 1e-30)) ** 2
        yield part[trust > 0], seen[near[best]][trust > 0], trust[trust > 0].astype(np.float32)
