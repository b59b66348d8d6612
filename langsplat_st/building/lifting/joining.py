"""Joins masks of the same thing in different views into segments in 3D."""

import numpy as np
from scipy import sparse

from langsplat_st.building.lifting.counts import MaskCounts

_SAME_THING_IOU = 0.4
# Two masks are compared only if more than this fraction of each is visible in the other's view.
_LEAST_SHARED = 0.3


def join(mask_counts: MaskCounts) -> list[np.ndarray]:
    """Groups masks into segments. Returns each segment's mask indices: at most one per view, the clearest first.

    This is greedy agglomerative clustering. Pairs are taken in order of falling IoU, and their groups merge if the mean
    IoU between the groups is high enough. Masks that cover no Gaussian are dropped.
    """
    view, areas = mask_counts.view, mask_counts.in_masks.sum(axis=1)
    shown = (
        mask_counts.in_masks @ (mask_counts.in_views > 0).T.astype(np.float32)
    ).toarray()  # [M,V], in pixels
    comparable = shown > _LEAST_SHARED * areas[:, None]
    overlaps = _overlaps(mask_counts, shown)
    pairs = sparse.triu(overlaps, k=1, format="coo")
    good = (
        (pairs.data > _SAME_THING_IOU)
        & comparable[pairs.row, view[pairs.col]]
        & comparable[pairs.col, view[pairs.row]]
    )

    group_of = {mask: [mask] for mask in np.flatnonzero(areas).tolist()}
    order = np.argsort(-pairs.data[good], kind="stable")
    for i, j in zip(pairs.row[good][order], pairs.col[good][order], strict=True):
        a, b = np.array(group_of[i]), np.array(group_of[j])
        if not set(view[a]).isdisjoint(view[b]):
            continue
        compared = comparable[np.ix_(a, view[b])] & comparable[np.ix_(b, view[a])].T
        if overlaps[np.ix_(a, b)].toarray()[compared].mean() > _SAME_THING_IOU:
            group_of[i] += b.tolist()
            group_of.update(dict.fromkeys(b.tolist(), group_of[i]))
    groups = (np.array(group) for mask, group in group_of.items() if group[0] == mask)
    return [masks[np.argsort(-mask_counts.clarity[masks], kind="stable")] for masks in groups]


def _overlaps(mask_counts: MaskCounts, shown: np.ndarray) -> sparse.csr_array:
    """[M,M]: the symmetrised IoU of each pair of masks, over the Gaussians that both views see.

    One mask is transferred into the other's view through the Gaussians that it covers.
    """
    view, counts = mask_counts.view, mask_counts.in_masks.tocoo()
    if counts.nnz == 0:
        return sparse.csr_array((len(view), len(view)))
    shares = counts.data / mask_counts.in_views[view[counts.row], counts.col]
    belonging = sparse.csr_array((shares, (counts.row, counts.col)), counts.shape)
    carried = (belonging @ mask_counts.in_views.T).toarray()  # [M,V]: a mask's area in each view
    both = (belonging @ mask_counts.in_masks.T).tocoo()
    either = carried[both.row, view[both.col]] + shown[both.col, view[both.row]] - both.data
    iou = sparse.csr_array((both.data / either, (both.row, both.col)), both.shape)
    return (iou + iou.T) / 2
