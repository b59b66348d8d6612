"""Many sets of Gaussians, which may overlap. Sizes are in pixels of the build's views, since that is what masks saw."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

SAME_IOU = 0.7  # two sets that overlap more than this are one


class Sets:
    def __init__(self, rows: Sequence[np.ndarray], pixels: np.ndarray) -> None:
        """`rows` are the Gaussians of each of T sets, and `pixels` [N] is what each Gaussian weighs."""
        self.rows, self.pixels, ends = rows, pixels, np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.concatenate([ends[:0], *rows], dtype=np.int32)
        self.members = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, ends), (len(rows), len(pixels))
        )
        self.sizes = (self.members @ pixels).clip(min=1e-9)

    def __len__(self) -> int:
        return len(self.rows)

    def picked(self, indices: Sequence[int] | np.ndarray) -> "Sets":
        return Sets([self.rows[index] for index in indices], self.pixels)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each set's weighted mean of a value [N], or of several [N,K]."""
        return ((self._weighted @ values).T / self.sizes).T

    def shared(self, others: "Sets") -> sparse.coo_array:
        """[T,T']: the pixels that each set has in common with each of the others."""
        return (self._weighted @ others.members.T).tocoo()

    def ious(self, others: "Sets") -> sparse.csr_array:
        both = self.shared(others)
        either = self.sizes[both.row] + others.sizes[both.col] - both.data
        return sparse.csr_array((both.data / either, (both.row, both.col)), both.shape)

    def spread(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each set's centre [T,K] and rough radius [T], where the Gaussians are at `places` [N,K]."""
        centres = self.mean(places)
        squares = [
            self.pixels[rows] @ np.square(places[rows] - at).sum(1)
            for rows, at in zip(self.rows, centres, strict=True)
        ]
        return centres, 1.5 * np.sqrt(np.array(squares) / self.sizes) + 1e-30

    @cached_property
    def _weighted(self) -> sparse.csr_array:
        members = self.members
        return sparse.csr_array(
            (self.pixels[members.indices], members.indices, members.indptr), members.shape
        )


def rows_of(members: sparse.csr_array) -> list[np.ndarray]:
    return np.split(members.indices, members.indptr[1:-1])
