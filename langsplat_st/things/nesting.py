"""Fits sets of Gaussians that overlap in any way into a tree, in which two sets are either nested or apart."""

import numpy as np

from langsplat_st.things.sets import SAME_IOU
from langsplat_st.things.tree import SURFACE

_LEAST_KEPT = 0.4  # a set is left out if making it fit leaves less than this IoU with what it was


class Nesting:
    """Sets are added from the surest down. A later one gives way to the earlier ones where they conflict."""

    def __init__(self, pixels: np.ndarray, capacity: int) -> None:
        self._pixels, self.count = pixels, 1
        self.owners = np.zeros(len(pixels), np.int32)
        self.parents, self.kinds = np.zeros((2, 1 + capacity), np.int32)
        self.sizes = np.zeros(1 + capacity)

    def add(self, rows: np.ndarray, kind: int) -> int:
        """Returns the new node, or 0 if the set is one that the tree has already, or cannot be made to fit."""
        node, pixels, parents, sizes = self.count, self._pixels[rows], self.parents, self.sizes
        own, owners = pixels.sum(), self.owners[rows]
        shared = level = np.bincount(owners, pixels, len(sizes))
        while level[1:].any():
            level = np.bincount(parents[1:], level[1:], len(sizes))
            shared = shared + level
        shared[0] = 0
        if not own or (kind != SURFACE and (shared > SAME_IOU * (sizes + own - shared)).any()):
            return 0
        is_around = (shared > own / 2) & (sizes >= own) & (kind != SURFACE)
        parent = int(np.where(is_around, sizes, np.inf).argmin())
        # It takes in the nodes that it mostly covers. A surface holds only what is added after it.
        is_taken = (parents == parent) & (shared > sizes / 2) & (self.kinds != SURFACE) & (kind != SURFACE)
        is_free = (owners == parent) | ((owners == 0) & (self.kinds[parent] == SURFACE))
        size, kept = pixels @ is_free + sizes @ is_taken, pixels @ is_free + shared @ is_taken
        is_changed = kind != SURFACE and kept < _LEAST_KEPT * (own + size - kept)
        if is_changed or not size or (sizes[is_taken] > 0.95 * size).any():
            return 0
        sizes[parent] += pixels @ (is_free & (owners != parent))
        self.owners[rows[is_free]], parents[is_taken] = node, node
        parents[node], self.kinds[node], sizes[node] = parent, kind, size
        self.count += 1
        return node
