"""Tells whether a PLY holds its scales and opacities as they are drawn, and not as logarithms and logits.

Some scripts write them so, under the standard names, and nothing in the header says it. The values do: trained logits
never all lie between 0 and 1, and logarithms are all positive only if no Gaussian is thinner than one unit.
"""

import math
from typing import NamedTuple

from scipy.spatial import KDTree
from torch import Tensor

_FEWEST = 8  # Gaussians; fewer say too little
_SMALL = 0.5  # as logarithms, values from 0 to this would make every Gaussian about one unit wide
_WIDE_SPREAD = 0.5  # of opacities
# Sizes over the distance between neighbours: one that is unlikely, and one that no scene has.
_UNLIKELY, _ABSURD = 3, 1000


class Activated(NamedTuple):
    scales: bool = False
    opacities: bool = False


def looks_activated(means: Tensor, scales: Tensor, opacities: Tensor) -> Activated:
    """Judges the stored values: `means` [N,3], `scales` [N,2 or 3] and `opacities` [N]."""
    if len(means) < _FEWEST:
        return Activated()
    are_shares = bool((opacities > 0).any() and not ((opacities < 0) | (opacities > 1.001)).any())
    are_lengths = bool((scales > 0).any() and not (scales < 0).any()) and _are_lengths(
        means, scales, are_shares
    )
    known = opacities[opacities.isfinite()]
    return Activated(
        are_lengths, are_shares and (are_lengths or float(known.max() - known.min()) > _WIDE_SPREAD)
    )


def _are_lengths(means: Tensor, scales: Tensor, opacities_agree: bool) -> bool:
    """Compares each reading of the scales with the distance between neighbours, which a Gaussian's size is near."""
    size, points = float(scales.amax(1).nanmedian()), means[means.isfinite().all(1)].numpy()
    if not (0 < size < math.inf and len(points) >= _FEWEST):
        return False
    distances = KDTree(points).query(points[:: len(points) // 1000 + 1], k=2)[0][:, 1]
    log_spacing = math.log(float(distances.mean()) or 1)
    as_logarithm, as_length = size - log_spacing, math.log(size) - log_spacing
    if opacities_agree:
        return size < _SMALL or abs(as_length) < abs(as_logarithm)
    return as_logarithm > math.log(_UNLIKELY if size < _SMALL else _ABSURD)
