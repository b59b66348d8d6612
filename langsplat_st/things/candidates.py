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

_SOURCES, _SOURCE_IOU = (
    4,
    0.05,
)  # the segments in the embedding of a set of Gaussians, and how well each must fit
_DOUBT = 0.7  # what is left of the doubt about a segment, after each view in which SAM finds it
_NESTED = 0.6  # a candidate lies in a larger one if this much of it does


class Candidates:
    """C `sets` of Gaussians that may be things, with their `looks`; and the scene's `surfaces`."""

    def __init__(self, splats: Splats, field: SegmentField, eyes: np.ndarray, words: Tensor) -> None:
        """`eyes` [V,3] are the positions of the build's views, and `words` [W,D] is the embedded bank."""
        assert field.pixels is not None
        self.splats, self.field, self.words = splats, field, words
        means, is_drawn = splats.means.numpy(), drawn(splats)
        pixels = (field.pixels.numpy() + 1e-3) * is_drawn
        self.eyes = eyes[field.views.numpy()]  # [S,3]: from where each segment is seen best
        self.graph = Graph(splats, np.flatnonzero(is_drawn))
        seen_from = zip(rows_of(field.members()), self.eyes, strict=True)
        bodies = [cleaning.trimmed(splats, pixels, rows[is_drawn[rows]], eye) for rows, eye in seen_from]
        self._segments = segments = Sets([self.graph.main_body(rows, pixels) for rows in bodies], pixels)
        looks = Looks(field, np.arange(len(segments))[:, None], np.ones((len(segments), 1)), words)

        planes = surfaces.confirmed(find_planes(splats, pixels, eyes), segments, looks)
        self.surfaces = surfaces.voted(planes, segments, looks.support)
        self.surface_names = [plane.name for plane in planes]
        level = self.surfaces.picked([index for index, plane in enumerate(planes) if plane.name != "wall"])
        bodies = cleaning.off_the_floor(segments, level, self.graph, means)
        evidence = _evidence(field)
        for pair in cleaning.two_sides(segments, means, self.eyes, looks.names):
            bodies.append(np.union1d(*(bodies[side] for side in pair)))
            evidence = {
                name: np.append(own, 1 - (1 - own[list(pair)]).prod()) for name, own in evidence.items()
            }

        kept = _distinct(Sets(bodies, pixels), evidence["support"] * evidence["views"] ** 0.25)
        self.sets = Sets([bodies[index] for index in kept], pixels)
        self.evidence = {name: values[kept] for name, values in evidence.items()}
        self.looks = Looks(field, *self.sources_of(self.sets), words)
        self.is_surface = self.surfaces.members.sum(axis=0) > 0  # [N]
        self.in_surfaces = self.sets.mean(
            Sets([plane.gaussians for plane in planes], pixels).members.sum(axis=0) > 0
        )

    @cached_property
    def donors(self) -> np.ndarray:
        """[N]: for a Gaussian that the views say little of, the known one that it goes with. Others have themselves."""
        pixels, is_in_any = self.sets.pixels, (self.sets.members.sum(axis=0) > 0) | self.is_surface
        is_known = (pixels >= SEEN_PIXELS) & (is_in_any | (pixels > np.median(pixels[is_in_any])))
        nearest = self.graph.nearest_known(is_known)
        return np.where(is_known | (nearest < 0), np.arange(len(nearest)), nearest)

    def sources_of(self, sets: Sets) -> tuple[np.ndarray, np.ndarray]:
        """For each set of Gaussians, the segments [T,K] that fit it best, and their weights in its embedding."""
        ious = sets.ious(self._segments)
        # A patch of a floor shows what the floor looks like. A table that has a few of its Gaussians does not.
        is_source = (ious > _SOURCE_IOU) + (sets.shared(self._segments) * (1 / self._segments.sizes) > 0.5)
        weights = ((ious * is_source).power(3) * (self.field.trust + 0.02)).tocsr()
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

        Scenes of earlier formats stored only agreement, which then stands in for the other evidence. Nor do they have
        embeddings of segments that are seen alone.
        """
        sets, looks = self.sets, self.looks
        evidence = self.evidence if with_support else {"agreement": self.evidence["agreement"]}
        support = evidence.get("support", evidence["agreement"])
        belief = support * np.sqrt(evidence.get("views", support))
        merits = belief * np.sqrt(looks.chance_of(*vocabulary.THINGS, "part"))
        inner, outer = self.nested
        alike, share = looks.alike(inner, outer), sets.sizes[inner] / sets.sizes[outer]
        # A group is made of things: most of it lies in other candidates that are about as good, and smaller.
        is_piece = (share < 0.7) & (merits[inner] > 0.8 * merits[outer])
        places = outer[is_piece], inner[is_piece]
        pieces = sparse.csr_array((np.ones(is_piece.sum(), np.float32), places), (len(sets), len(sets)))
        covered = ((pieces @ sets.members > 0) * sets.members) @ sets.pixels / sets.sizes
        plain, merits = merits, merits * (1 - covered**2)

        def most(places: np.ndarray, values: np.ndarray) -> np.ndarray:
            np.maximum.at(found := np.zeros(len(sets)), places, values)
            return found

        fit, whole = looks.fits[np.arange(len(sets)), looks.names].clip(0, 6), plain[outer] * np.sqrt(share)
        # Soft splats and poor photos lower these everywhere, so they are measured from the scene's best candidates.
        qualities = evidence | {"named a thing": looks.chance_of(*vocabulary.THINGS), "name's fit": fit}
        is_best, lead = belief >= np.quantile(belief, 0.8), merits[outer] - merits[inner]
        words = looks.words[looks.names]
        alone = looks.fit_alone(words)
        borrowed = (looks.fit_alone(words[inner], outer) - alone[inner]).clip(0, 2)
        repeated = (0.5 + looks.fit_alone(words[outer], inner) - alone[outer]).clip(0, 1.5)
        # Seen alone, a motorcycle's mirror is no motorcycle. Each cushion of a row is still a cushion.
        seen_alone = {
            "borrows its name": most(inner, belief[outer] * alike * borrowed),
            "inner has its name": most(outer, belief[inner] * (share > 0.15) * (share < 0.7) * repeated),
        }
        return {name: values - values[is_best].mean() for name, values in qualities.items()} | {
            "named an everyday thing": looks.chance_of("common"),
            "named a surface": looks.chance_of(*vocabulary.SURFACES),
            "in a surface": self.in_surfaces,
            "gaussians": np.log(np.diff(sets.members.indptr)).clip(0, 5),
            "outer": most(inner, merits[outer]),
            "outer alike": most(inner, merits[outer] * alike),
            "outer is better": most(inner, (0.2 + lead) * np.maximum(alike, share)),
            "inner is better": most(outer, (0.2 - lead) * np.sqrt(share)),
            "outer is freer": most(inner, whole * (self._contact[inner] - self._contact[outer]).clip(min=0)),
            "best of its name": np.exp(
                2 * (looks.fits - looks.fits.max(0))[np.arange(len(sets)), looks.names]
            ),
            **(seen_alone if with_support else {}),
            "outer's name fits better": most(inner, whole * (0.5 + fit[outer] - fit[inner]).clip(0, 1.5)),
        }

    @cached_property
    def nested(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of candidates of which the first lies in the second."""
        both, sizes = self.sets.shared(self.sets), self.sets.sizes
        is_nested = (sizes[both.row] < sizes[both.col]) & (both.data > _NESTED * sizes[both.row])
        return both.row[is_nested], both.col[is_nested]

    @cached_property
    def _contact(self) -> np.ndarray:
        """How much each touches anything but surfaces. A part has a long border with its whole."""
        members = self.sets.members
        return np.log1p(self.graph.borders(members) @ ~self.is_surface / np.sqrt(np.diff(members.indptr)))


def _evidence(field: SegmentField) -> dict[str, np.ndarray]:
    """For each segment, from 0 to 1: what the views say for it."""
    found = {"agreement": field.agreement.numpy(), "support": field.trust, "views": np.ones(len(field.table))}
    if field.matches is not None and field.confirmation is not None:
        found["views"] = 1 - _DOUBT ** field.matches.numpy().clip(min=0.5)
        found["confirmation"] = field.confirmation.numpy()
    if field.level_support is not None:
        found |= zip(("as a subpart", "as a part", "as a whole"), field.level_support.numpy().T, strict=True)
    return found


def _distinct(sets: Sets, support: np.ndarray) -> list[int]:
    """The sets that are not empty. Of those that are nearly the same, the best supported one stands for all."""
    is_copy, same, kept = np.diff(sets.members.indptr) == 0, sets.ious(sets) > SAME_IOU, []
    for index in np.argsort(-support, kind="stable").tolist():
        if not is_copy[index]:
            kept.append(index)
            is_copy[same[[index]].indices] = True
    return kept
