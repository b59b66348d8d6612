"""Turns a field's segments into candidates for things, and measures the features by which they are judged."""

from functools import cached_property

import numpy as np
from scipy import sparse
from torch import Tensor

from langsplat_st.fields import SegmentField, vocabulary
from langsplat_st.geometry import Splats
from langsplat_st.things import cleaning, surfaces
from langsplat_st.things.looks import Looks
from langsplat_st.things.neighbours import SEEN_PIXELS, Graph, drawn
from langsplat_st.things.planes import find_planes
from langsplat_st.things.sets import SAME_IOU, Sets, rows_of

_SOURCES = 4  # segments in the embedding of a set of Gaussians
_NESTED = 0.6  # a candidate lies in a larger one if this much of it does


class Candidates:
    """C `sets` of Gaussians that may be things, with their `looks`; and the scene's `surfaces`."""

    def __init__(self, splats: Splats, field: SegmentField, eyes: np.ndarray, words: Tensor) -> None:
        """`eyes` [V,3] are the positions of the build's views, and `words` [W,D] is the embedded bank."""
        assert field.pixels is not None
        self.splats, self.field, self.words, means = splats, field, words, splats.means.numpy()
        is_drawn = drawn(splats)
        pixels, own_eyes = (field.pixels.numpy() + 1e-3) * is_drawn, eyes[field.views.numpy()]
        self.graph, seen_from = (
            Graph(splats, np.flatnonzero(is_drawn)),
            zip(rows_of(field.members()), own_eyes, strict=True),
        )
        bodies = [cleaning.trimmed(splats, pixels, rows[is_drawn[rows]], eye) for rows, eye in seen_from]
        self._segments = segments = Sets([self.graph.main_body(rows, pixels) for rows in bodies], pixels)
        looks = Looks(field, np.arange(len(segments))[:, None], np.ones((len(segments), 1)), words)

        planes = surfaces.confirmed(find_planes(splats, pixels, eyes), segments, looks)
        self.surfaces, self.surface_names = (
            surfaces.voted(planes, segments, looks.support),
            [p.name for p in planes],
        )
        level = self.surfaces.picked([index for index, plane in enumerate(planes) if plane.name != "wall"])
        bodies, measures = (
            cleaning.off_the_floor(segments, level, self.graph, means),
            np.stack([looks.support, field.agreement]),
        )
        for pair in cleaning.two_sides(segments, means, own_eyes, looks.names):
            bodies.append(np.union1d(*(bodies[side] for side in pair)))
            measures = np.column_stack([measures, 1 - (1 - measures[:, pair]).prod(1)])

        kept = _distinct(Sets(bodies, pixels), measures[0])
        self.sets, (self.support, self._agreement) = (
            Sets([bodies[index] for index in kept], pixels),
            measures[:, kept],
        )
        self.looks = Looks(field, *self.sources_of(self.sets), words)
        self.in_surfaces = self.sets.mean(
            Sets([plane.gaussians for plane in planes], pixels).members.sum(axis=0) > 0
        )

    @cached_property
    def donors(self) -> np.ndarray:
        """[N]: for a Gaussian that the views say little of, the known one that it goes with. Others have themselves."""
        pixels, is_in_any = (
            self.sets.pixels,
            (self.sets.members.sum(axis=0) + self.surfaces.members.sum(axis=0)) > 0,
        )
        is_known = (pixels >= SEEN_PIXELS) & (is_in_any | (pixels > np.median(pixels[is_in_any])))
        nearest = self.graph.nearest_known(is_known)
        return np.where(is_known | (nearest < 0), np.arange(len(nearest)), nearest)

    def sources_of(self, sets: Sets) -> tuple[np.ndarray, np.ndarray]:
        """For each set of Gaussians, the segments [T,K] that fit it best, and their weights in its embedding."""
        weights = (sets.ious(self._segments).power(3) * (self.field.trust + 0.02)).tocsr()
        sources, shares = (
            np.zeros((len(sets), _SOURCES), np.int32),
            np.zeros((len(sets), _SOURCES), np.float32),
        )
        for row, (first, last) in enumerate(zip(weights.indptr, weights.indptr[1:], strict=False)):
            best = first + np.argsort(-weights.data[first:last], kind="stable")[:_SOURCES]
            sources[row, : len(best)], shares[row, : len(best)] = weights.indices[best], weights.data[best]
        return sources, shares / shares.sum(1, keepdims=True).clip(min=1e-30)

    def features(self, with_support: bool) -> dict[str, np.ndarray]:
        """What tells a thing from a part of one, from a group of them, and from a scrap of wall.

        Scenes of earlier formats stored no support, and agreement then stands in for it.
        """
        sets, looks, support = self.sets, self.looks, self.support if with_support else self._agreement
        merits = support * np.sqrt(looks.chance_of(*vocabulary.THINGS, "part") * self._agreement)
        both = sets.shared(sets)
        is_nested = (sets.sizes[both.row] < sets.sizes[both.col]) & (
            both.data > _NESTED * sets.sizes[both.row]
        )
        inner, outer = both.row[is_nested], both.col[is_nested]
        alike, share = looks.alike(inner, outer), sets.sizes[inner] / sets.sizes[outer]
        # A group is made of things: most of it lies in other candidates that are about as good, and smaller.
        is_piece = (share < 0.7) & (merits[inner] > 0.8 * merits[outer])
        pieces = sparse.csr_array(
            (np.ones(is_piece.sum(), np.float32), (outer[is_piece], inner[is_piece])), both.shape
        )
        covered = ((pieces @ sets.members > 0) * sets.members) @ sets.pixels / sets.sizes
        merits = merits * (1 - covered**2)

        def most(places: np.ndarray, values: np.ndarray) -> np.ndarray:
            np.maximum.at(found := np.zeros(len(sets)), places, values)
            return found

        # Soft splats and poor photos lower these everywhere, so they are measured from the scene's best candidates.
        qualities = {
            "support": support,
            "agreement": self._agreement,
            "named a thing": looks.chance_of(*vocabulary.THINGS),
            "name's fit": looks.fits[np.arange(len(sets)), looks.names].clip(0, 6),
        }
        is_best, lead = support >= np.quantile(support, 0.8), merits[outer] - merits[inner]
        return {name: values - values[is_best].mean() for name, values in qualities.items()} | {
            "in a surface": self.in_surfaces,
            "gaussians": np.log(np.diff(sets.members.indptr)).clip(0, 5),
            "outer": most(inner, merits[outer]),
            "outer alike": most(inner, merits[outer] * alike),
            "outer is better": most(inner, (0.2 + lead) * np.maximum(alike, share)),
            "inner is better": most(outer, (0.2 - lead) * np.sqrt(share)),
        }


def _distinct(sets: Sets, support: np.ndarray) -> list[int]:
    """The sets that are not empty. Of those that are nearly the same, the best supported one stands for all."""
    is_copy, same, kept = np.diff(sets.members.indptr) == 0, sets.ious(sets) > SAME_IOU, []
    for index in np.argsort(-support, kind="stable").tolist():
        if not is_copy[index]:
            kept.append(index)
            is_copy[same[[index]].indices] = True
    return kept
