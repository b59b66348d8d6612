"""Splits the Gaussians that match a query into spatially connected components, one for each object."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.geometry.grids import pooled

_MOST_PIECES = 500
# Gaussians under this opacity are left out, because they would bridge the gaps between objects. They can still be added
# later to an instance that encloses them.
_MIN_OPACITY = 0.1
_SPACING_NEIGHBOUR, _LINKS = 8, 12
# Gaps under this fraction of the largest component's diagonal count as holes in one object, and are bridged.
_GAP = 0.03
# A component is dropped if its mass (summed opacity) is under this fraction of the largest component's.
_MIN_RELATIVE_SIZE = 0.04
_MIN_PIECE = 0.15  # the same, for the pieces of something that is known to be one thing
_MAX_APART = 0.7  # of the main piece's diagonal: the farthest that another piece of that thing may be
_SAMPLES = 30_000


class Component(NamedTuple):
    gaussians: Tensor
    strength: float  # the component's peak heat, reduced if the component is small


def components(splats: Splats, heat: Tensor, threshold: float) -> list[Component]:
    """The connected components of the Gaussians with high `heat` [N], strongest first.

    The main components are formed from the Gaussians at or above `threshold`. Weaker matches are formed at half of
    `threshold`, and kept if they overlap no main component and their peak heat is at least 0.75 of `threshold`.
    """
    usable = splats.means.isfinite().all(1) & (heat > 0) & (splats.opacities > 0)
    solid = usable & (
        splats.opacities >= min(_MIN_OPACITY, float(splats.opacities[usable].median().nan_to_num()))
    )
    strong = _pieces(splats, (solid & (heat >= threshold)).nonzero()[:, 0])
    masses = [_mass(splats, piece) for piece in strong]
    strong = [
        piece for piece, mass in zip(strong, masses, strict=True) if mass >= _MIN_RELATIVE_SIZE * max(masses)
    ]

    taken = torch.zeros_like(solid).index_fill_(
        0, torch.cat([torch.zeros(0, dtype=torch.long), *strong]), True
    )
    weak = [
        piece
        for piece in _pieces(splats, (solid & (heat >= threshold / 2)).nonzero()[:, 0])
        if not taken[piece].any() and _peak(heat[piece]) >= 0.75 * threshold
    ]
    pieces = strong + weak
    masses = [_mass(splats, piece) for piece in pieces]
    largest = max(masses[: len(strong)] or masses, default=1.0)
    found = [
        Component(piece, _peak(heat[piece]) * min(1.0, mass / (0.3 * largest)) ** 0.3)
        for piece, mass in zip(pieces, masses, strict=True)
        if mass >= _MIN_RELATIVE_SIZE * largest
    ]
    return sorted(found, key=lambda component: -component.strength)


def main_body(splats: Splats, members: Tensor) -> Tensor:
    """The ids `members` of one thing's Gaussians, without the stray pieces that lie apart."""
    members = members[splats.opacities[members] > 0]
    if not len(members):
        return members
    opacities = splats.opacities[members]
    pieces = _pieces(splats, members[opacities >= opacities.median().clamp(max=_MIN_OPACITY)])
    masses = [_mass(splats, piece) for piece in pieces]
    main = splats.means[pieces[int(np.argmax(masses))]]
    low, high = main.aminmax(dim=0)

    def is_near(piece: Tensor) -> bool:
        means = splats.means[piece]
        return bool((means - means.clamp(low, high)).norm(dim=1).min() <= _MAX_APART * (high - low).norm())

    return torch.cat(
        [p for p, mass in zip(pieces, masses, strict=True) if mass >= _MIN_PIECE * max(masses) and is_near(p)]
    )


def piece_around(splats: Splats, heat: Tensor, threshold: float, gaussian: int) -> Component:
    """The connected component nearest to `gaussian`, among the Gaussians whose heat reaches `threshold`."""
    wanted = splats.means.isfinite().all(1) & (heat >= threshold) & (splats.opacities >= _MIN_OPACITY)
    wanted[gaussian] = True
    pieces = _pieces(splats, wanted.nonzero()[:, 0])
    pieces = [piece for piece in pieces if len(piece) >= _MIN_RELATIVE_SIZE * len(pieces[0])]
    return Component(
        min(pieces, key=lambda p: float((splats.means[p] - splats.means[gaussian]).norm(dim=1).min())), 1.0
    )


def _mass(splats: Splats, piece: Tensor) -> float:
    return float(splats.opacities[piece].sum())


def _peak(heat: Tensor) -> float:
    """The 90th percentile, as a maximum that ignores outliers."""
    return float(heat.kthvalue(max(1, round(0.9 * len(heat)))).values)


def _pieces(splats: Splats, ids: Tensor) -> list[Tensor]:
    """The largest connected components of the Gaussians `ids`, largest first."""
    if len(ids) < 2:
        return [ids] if len(ids) else []
    means, widths = splats.means[ids], splats.scales[ids].nan_to_num(0, 0).median(1).values
    some = means[:: len(ids) // _SAMPLES + 1].numpy()
    spacing = np.median(
        KDTree(some).query(some[:: len(some) // 1000 + 1], [min(_SPACING_NEIGHBOUR, len(some) // 2 + 1)])[0]
    )
    cell = max(float(spacing), float(widths.median()), 1e-30)
    labels = _touching(means, widths, cell)
    largest = means[labels == labels.bincount().argmax()]
    gap = _GAP * float((largest.amax(0) - largest.amin(0)).norm())
    labels = _touching(means, widths, gap) if gap > cell else labels
    sizes = labels.bincount()
    return [ids[labels == label] for label in sizes.topk(min(len(sizes), _MOST_PIECES)).indices]


def _touching(means: Tensor, widths: Tensor, cell: float) -> Tensor:
    """A connected-component label for each Gaussian.

    Gaussians are pooled into grid cells of side `cell`. Two cells are linked if they are neighbours, or if their
    Gaussians are wide enough to meet.
    """
    means = means - means.median(0).values
    middles, counts, cells = pooled(means, cell)
    centres = middles.numpy()
    reach = (
        torch.zeros(len(counts)).scatter_reduce_(0, cells, 1.5 * widths, "amax").clamp(cell, 3 * cell).numpy()
    )
    distances, others = KDTree(centres).query(centres, range(1, 1 + min(_LINKS, len(centres))))
    rows, columns = np.nonzero(distances < reach[:, None] + reach[others])
    links = sparse.csr_array((np.ones(len(rows), bool), (rows, others[rows, columns])), (len(centres),) * 2)
    return torch.from_numpy(sparse.csgraph.connected_components(links, directed=False)[1])[cells]
