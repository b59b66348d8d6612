"""Joins masks of the same thing in different views into segments in 3D."""

import numpy as np
from scipy import sparse

from langsplat_st.building.lifting.counts import FREE, MaskCounts

_SAME_THING_IOU = 0.4
# Two masks are compared only if more than this fraction of each is visible in the other's view.
_LEAST_SHARED = 0.3
# A view is compared only with those that see most of the same Gaussians, so that the work grows linearly with views.
_NEIGHBOURS = 20
_SAMPLED_GAUSSIANS = 10_000


def join(mask_counts: MaskCounts) -> list[np.ndarray]:
    """Groups the free masks. Returns each group's mask indices: at most one per view, the clearest first.

    This is greedy agglomerative clustering. Pairs are taken in order of falling IoU, and their groups merge if the mean
    IoU between the groups is high enough. Masks that cover no Gaussian are dropped.
    """
    view, areas = mask_counts.view, mask_counts.in_masks.sum(axis=1) * (mask_counts.source == FREE)
    overlaps, shown = _overlaps(mask_counts)
    comparable = shown > _LEAST_SHARED * areas[:, None]
    pairs = sparse.triu(overlaps, k=1, format="coo")
    good = (
        (pairs.data > _SAME_THING_IOU)
        & comparable[pairs.row, view[pairs.col]]
        & comparable[pairs.col, view[pairs.row]]
    )

    group_of = {mask: [mask] for mask in np.flatnonzero(areas).tolist()}
    views_of = {mask: 1 << int(view[mask]) for mask in group_of}  # a set of bits, by each group's first mask
    refused = set()
    order = np.argsort(-pairs.data[good], kind="stable")
    for i, j in zip(pairs.row[good][order].tolist(), pairs.col[good][order].tolist(), strict=True):
        a, b = group_of[i], group_of[j]
        attempt = (a[0], len(a), b[0], len(b))
        if views_of[a[0]] & views_of[b[0]] or attempt in refused:
            continue
        rows, columns = np.array(a)[:, None], np.array(b)
        compared = comparable[rows, view[columns]] & comparable[columns, view[rows]]
        if overlaps[rows, columns].toarray()[compared].mean() > _SAME_THING_IOU:
            views_of[a[0]] |= views_of[b[0]]
            a += b
            group_of.update(dict.fromkeys(b, a))
        else:
            refused.add(attempt)
    groups = (np.array(group) for mask, group in group_of.items() if group[0] == mask)
    return [masks[np.argsort(-mask_counts.clarity[masks], kind="stable")] for masks in groups]


def _overlaps(counts: MaskCounts) -> tuple[sparse.csr_array, np.ndarray]:
    """The IoU [M,M] of masks in neighbouring views, and the pixels [M,V] of each mask that each such view also sees.

    One mask is transferred into the other's view through the Gaussians that it covers. The IoU counts only the
    Gaussians that both views see, and is the mean of the two directions.
    """
    total = len(counts.view)
    free = np.flatnonzero(counts.source == FREE)
    shown, parts = np.zeros((total, len(counts.sizes)), np.float32), [(np.zeros(0), free[:0], free[:0])]
    for view, neighbours in enumerate(_neighbours(counts.in_views)):
        own, others = free[counts.view[free] == view], free[neighbours[counts.view[free]]]
        pixels, theirs = counts.in_views[[view]].toarray()[0], counts.in_masks[others]
        belonging = counts.in_masks[own]
        belonging.data /= pixels[belonging.indices]
        shown[others, view] = theirs @ (pixels > 0)
        carried = np.zeros(
            (len(neighbours), len(own))
        )  # each of this view's masks, as an area in each other view
        carried[neighbours] = (counts.in_views[np.flatnonzero(neighbours)] @ belonging.T).toarray()
        both = (theirs @ belonging.T).tocoo()
        other = others[both.row]
        either = carried[counts.view[other], both.col] + shown[other, view] - both.data
        parts.append((both.data / either, own[both.col], other))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    iou = sparse.csr_array((values, (rows, columns)), (total, total))
    return (iou + iou.T) / 2, shown


def _neighbours(in_views: sparse.csr_array) -> np.ndarray:
    """[V,V] bool, symmetric: the pairs of views to compare."""
    seen = np.unique(in_views.indices)
    some = (in_views[:, seen[:: len(seen) // _SAMPLED_GAUSSIANS + 1]] > 0).astype(np.float32).toarray()
    shared = some @ some.T
    likeness = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared).clip(min=1)
    closest = np.zeros(shared.shape, bool)
    np.put_along_axis(
        closest, np.argsort(-likeness, axis=1, kind="stable")[:, : _NEIGHBOURS + 1], True, axis=1
    )
    return (closest | closest.T) & ~np.eye(len(shared), dtype=bool)
