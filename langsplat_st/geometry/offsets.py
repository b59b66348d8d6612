"""Keeps survey coordinates precise.

At a northing of 5,000,000 m, float32 can only tell half metres apart. So such positions are stored relative to an
offset near the scene, and the offset is kept in float64.
"""

import math

from torch import Tensor

Offset = tuple[float, float, float]
NO_OFFSET: Offset = (0.0, 0.0, 0.0)


def offset_for(points: Tensor) -> Offset:
    """A round position among float64 points [P,3], or NO_OFFSET if float32 can hold them well as they are."""
    some = points[:: len(points) // 10_000 + 1]
    some = some[some.isfinite().all(1)]
    if not len(some):
        return NO_OFFSET
    centre = some.median(0).values
    radius, distance = float((some - centre).norm(dim=1).quantile(0.9)) or 1.0, float(centre.norm())
    if not math.isfinite(radius + distance) or distance < max(min(200 * radius, 10_000), radius):
        return NO_OFFSET
    x, y, z = (round(value, -math.floor(math.log10(radius))) for value in centre.tolist())
    return x, y, z
