"""Which Gaussians lie next to which. That splits a set of them into pieces, and fills in those that no view saw."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from langsplat_st.geometry.splats import SH_DC, Splats

SEEN_PIXELS = 0.5  # a Gaussian that wins fewer, over all the views, counts as unseen
_NEIGHBOURS = 8
_LONGEST_LINK = 4  # in spacings of the denser end: a longer link would bridge the gap between two things
_MARGIN = 0.1  # of a piece's diagonal: other pieces that come this close to its box belong to it
_COLOR_WEIGHT = 4.0  # a colour difference of 0.25 costs as much as the mean distance to the neighbours
_UNLIKE_COST = 20  # a link across a colour difference of 0.25 is 26 times as long
_MOST_UNLIKE = 0.5  # and one across this is not followed
# A donor may be this many of the Gaussian's own widths away, plus this fraction of the scene's radius.
_REACH_IN_WIDTHS, _REACH_IN_RADII = 4.0, 0.07
_ROWS_AT_ONCE = 65_536


def _nearest(points: np.ndarray, tree: KDTree, count: int) -> tuple[np.ndarray, np.ndarray]:
    return tree.query(points, range(1, 1 + min(count, tree.n)), eps=0.5, workers=-1)


def colors_of(splats: Splats) -> np.ndarray:
    return (SH_DC * splats.sh[:, 0]).nan_to_num().clamp(-0.5, 0.5).numpy()


def drawn(splats: Splats) -> np.ndarray:
    """[N] bool. The rest are the invalid rows of a splat file, which belong to nothing."""
    return np.isfinite(splats.means.numpy()).all(1) & (splats.opacities.numpy() > 1e-6)


class Graph:
    """Links each of some Gaussians to its nearest neighbours among them."""

    def __init__(self, splats: Splats, rows: np.ndarray) -> None:
        rows = rows.astype(np.int32)
        self._splats, self._means, count = splats, splats.means.numpy(), len(splats)
        far, near = _nearest(self._means[rows], KDTree(self._means[rows]), 1 + _NEIGHBOURS)
        spacing = far[:, far.shape[1] // 2] + np.median(splats.scales.numpy()[rows], axis=1)
        first, slot = np.nonzero(far <= _LONGEST_LINK * np.minimum(spacing[:, None], spacing[near]))
        self._links = sparse.csr_array(
            (np.ones(len(first), bool), (rows[first], rows[near[first, slot]])), (count, count)
        )
        self._links += self._links.T

    def components(self, rows: np.ndarray) -> np.ndarray:
        """For each of the Gaussians `rows`, a number that it shares with those of them that it is connected to."""
        return sparse.csgraph.connected_components(self._links[rows][:, rows], directed=False)[1]

    def pieces(self, rows: np.ndarray, weights: np.ndarray, least: float) -> list[np.ndarray]:
        """The separate pieces of the Gaussians `rows`, heaviest first by `weights` [N].

        Pieces that weigh less than the fraction `least` of the heaviest are left out.
        """
        if not len(rows):
            return []
        labels = self.components(rows)
        points, masses = self._means[rows], np.bincount(labels, weights[rows])
        centres = np.stack([np.bincount(labels, axis) for axis in points.T], 1) / np.bincount(labels)[:, None]
        is_free, found = masses >= 0, []
        while (is_large := is_free & (masses >= least * masses.max())).any():
            heaviest = np.where(is_large, masses, -1).argmax()
            own = points[labels == heaviest]
            low, high = np.quantile(own[:: len(own) // 2000 + 1], [0.01, 0.99], axis=0)
            margin = _MARGIN * np.linalg.norm(high - low)
            is_near = is_free & ((centres >= low - margin) & (centres <= high + margin)).all(1)
            is_near[heaviest] = True
            found.append(rows[is_near[labels]])
            is_free &= ~is_near
        return found

    def around(self, rows: np.ndarray) -> np.ndarray:
        """The ids of the Gaussians that these are linked to."""
        return np.unique(self._links[rows].indices)

    def borders(self, members: sparse.csr_array) -> sparse.csr_array:
        """[T,N]: for sets `members` [T,N], the number of links from each to each Gaussian outside it."""
        reached = members @ self._links
        return reached - reached * members

    def mostly_linked(self, some: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of `some` Gaussians: whether most of its links go to those of `rows`."""
        links = self._links[some]
        return 2 * links[:, rows].sum(axis=1) > links.sum(axis=1)

    def nearest_known(self, is_known: np.ndarray) -> np.ndarray:
        """[N]: for each Gaussian, the known one that is nearest along links, or a negative number if there is none.

        A link between unlike Gaussians is long. So a hidden sole goes with its boot, and the floor under it does not.
        """
        first, second = self._links[unknown := np.flatnonzero(~is_known)].nonzero()
        first, sizes = (
            unknown[first],
            np.log(self._splats.scales.nan_to_num().amax(1).clamp(min=1e-30).numpy()),
        )
        unlike = np.linalg.norm(np.subtract(*colors_of(self._splats)[[first, second]]), axis=1)
        lengths = np.linalg.norm(self._means[first] - self._means[second], axis=1) + 1e-30
        costs = lengths * (1 + np.square(_UNLIKE_COST * unlike) + np.square(sizes[first] - sizes[second]))
        first, second, costs = (values[unlike < _MOST_UNLIKE] for values in (first, second, costs))
        if not len(sources := np.unique(second[is_known[second]])):
            return np.full(len(is_known), -1)
        links = sparse.csr_array(
            (costs, (second.astype(np.int32), first.astype(np.int32))), self._links.shape
        )
        return sparse.csgraph.dijkstra(links, indices=sources, return_predecessors=True, min_only=True)[2]

    def loose_pieces(self, labels: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """The piece [N] of each Gaussian whose label is 0, or else -1; and each piece's links [P,L] to each label."""
        loose, pieces, links = np.flatnonzero(labels == 0), np.full(len(labels), -1), self._links.tocoo()
        count, pieces[loose] = sparse.csgraph.connected_components(
            self._links[loose][:, loose], directed=False
        )
        is_contact = (labels[links.row] == 0) != (labels[links.col] == 0)
        places = (
            np.maximum(each[links.row[is_contact]], each[links.col[is_contact]]) for each in (pieces, labels)
        )
        return pieces, sparse.csr_array((np.ones(is_contact.sum()), tuple(places)), (count, labels.max() + 1))

    def main_body(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Gaussians `rows` of one thing, without the stray pieces that lie apart."""
        return np.sort(np.concatenate([rows[:0], *self.pieces(rows, weights, least=0.3)]))


def stand_ins(
    splats: Splats, is_known: np.ndarray, reach: float = _REACH_IN_RADII
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In batches: the ids of Gaussians that are not known, and for each a known neighbour of similar colour.

    The Gaussian then follows that donor. Without this, those behind or inside a thing would be left out of it.
    """
    means = splats.means.numpy()
    known, unknown = (np.flatnonzero(mask & np.isfinite(means).all(1)) for mask in (is_known, ~is_known))
    if not len(known) or not len(unknown):
        return
    colors, tree = colors_of(splats), KDTree(means[known])
    radius = np.median(np.linalg.norm(tree.data - np.median(tree.data, axis=0), axis=1))
    for part in np.array_split(unknown, -(-len(unknown) // _ROWS_AT_ONCE)):
        far, near = _nearest(means[part], tree, _NEIGHBOURS)
        unlike = np.linalg.norm(colors[known[near]] - colors[part, None], axis=2)
        best = (
            np.arange(len(part)),
            (far / (far.mean(1, keepdims=True) + 1e-30) + _COLOR_WEIGHT * unlike).argmin(1),
        )
        is_close = far[best] < _REACH_IN_WIDTHS * splats.scales[part].amax(1).numpy() + reach * (
            radius + 1e-30
        )
        yield part[is_close], known[near[best]][is_close]
