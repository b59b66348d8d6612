"""Measures each group of masks as a segment in 3D: its Gaussians, and how well the views bear it out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from langsplat_st.building.lifting.counts import FREE, MaskCounts
from langsplat_st.things.sets import SAME_IOU, Sets

# A prior: every Gaussian starts with this many pixels outside the segment, so that one stray sample cannot make it a
# member.
_PRIOR_PIXELS = 0.5
# A Gaussian with this fraction of its pixels inside a segment's masks gets a share of 1. Gaussians are soft, so even
# true members spill over a mask's edge.
_FULL_MEMBER = 0.85
_FIRST_MEMBER = 1 / 3  # of its pixels in a group's own masks, for a Gaussian to be in the first estimate
_LEAST_INSIDE = 0.2  # a Gaussian with less of its pixels in the masks gets no share
_VOTING_IOU = 0.45  # a view's best mask for a segment has no vote if it fits worse than this
_MATCHING_IOU = 0.6
_LEAST_PIXELS = 30  # for a view to count as seeing a segment
_SAMPLED_GAUSSIANS = 1500  # of a large segment, when it is compared with masks


class Segment(NamedTuple):
    masks: np.ndarray  # its own, with the one that shows it best first
    gaussians: np.ndarray
    shares: np.ndarray  # of each of those Gaussians
    finds: int  # how many of its masks are free
    matches: int  # how many views have a free mask that fits it, whether or not that is its own
    agreement: float  # of the views that saw it, the fraction that found it by themselves, weighted by pixels
    support: float  # its mean IoU with the best free mask of each view that sees it
    level_support: np.ndarray  # [3]: likewise with only the masks of each level
    confirmation: float  # likewise with any mask, so including those that were prompted with its own box
    fits: np.ndarray  # [V]: its IoU with each view's best mask

    @property
    def members(self) -> np.ndarray:
        return self.gaussians[self.shares >= 0.5]


def measure(counts: MaskCounts, groups: Sequence[np.ndarray]) -> list[Segment]:
    """Measures the groups of free masks from `join`. Each takes along the outlines that were made of it.

    Groups with the same Gaussians are merged.
    """
    votes = _Votes(counts)
    outlines = defaultdict[int, list[int]](list)
    for mask in np.flatnonzero(counts.source != FREE).tolist():
        outlines[counts.source[mask]].append(mask)
    groups = [np.array([m for free in group.tolist() for m in (free, *outlines[free])]) for group in groups]
    firsts = Sets([votes.first_estimate(masks) for masks in groups], votes.visible)
    agreements, ious = np.array([votes.agreement(masks) for masks in groups]), firsts.ious(firsts)

    is_taken, segments = np.diff(firsts.members.indptr) == 0, []
    for index in np.argsort(-agreements, kind="stable").tolist():
        if is_taken[index]:
            continue
        others, overlaps = (
            values[ious.indptr[index] : ious.indptr[index + 1]] for values in (ious.indices, ious.data)
        )
        same = np.sort(others[(overlaps > SAME_IOU) & ~is_taken[others]])
        is_taken[same] = True
        masks = np.concatenate([groups[other] for other in same])
        if len(same) > 1:
            segments.append(votes.segment(masks, votes.first_estimate(masks), votes.agreement(masks)))
        else:
            segments.append(votes.segment(masks, firsts.rows[index], agreements[index]))
    return [segment for segment in segments if len(segment.members)]


class _Votes:
    """What the masks say about sets of Gaussians."""

    def __init__(self, counts: MaskCounts) -> None:
        self._counts, self._is_free = counts, counts.source == FREE
        self._views, self._masks = counts.in_views.T.tocsr(), counts.in_masks.T.tocsr()
        self._areas, self.visible = counts.in_masks.sum(axis=1), counts.in_views.sum(axis=0)

    def voted(self, masks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gaussians in these masks, the fraction of each that is inside, and its pixels in the masks' views."""
        counts = self._counts
        chosen = counts.in_masks[masks]
        rows, places = np.unique(chosen.indices, return_inverse=True)
        inside = np.bincount(places, chosen.data * np.repeat(weights, np.diff(chosen.indptr)))
        pixels = self._views[rows] @ np.bincount(counts.view[masks], weights, len(counts.sizes)).astype(
            np.float32
        )
        return rows, (inside / (pixels + _PRIOR_PIXELS)).astype(np.float32), pixels

    def first_estimate(self, masks: np.ndarray) -> np.ndarray:
        rows, inside, _ = self.voted(masks, np.ones(len(masks)))
        return rows[inside >= _FIRST_MEMBER]

    def agreement(self, masks: np.ndarray) -> float:
        free = masks[self._is_free[masks]]
        free = free[np.unique(self._counts.view[free], return_index=True)[1]]
        rows, inside, pixels = self.voted(free, np.ones(len(free)))
        return float(inside @ pixels / (inside @ self.visible[rows]))

    def segment(self, own: np.ndarray, first: np.ndarray, agreement: float) -> Segment:
        """Lets each view vote with the mask that best fits the `first` estimate, even if that is not among `own`."""
        voters, fits = self._best(self._ious(first)[0])
        if not (fits > _VOTING_IOU).any():
            voters, fits = own, np.ones(len(own))
        rows, inside, _ = self.voted(voters[fits > _VOTING_IOU], (fits[fits > _VOTING_IOU] / fits.max()) ** 2)
        rows, shares = (
            rows[inside > _LEAST_INSIDE],
            np.minimum(inside[inside > _LEAST_INSIDE] / _FULL_MEMBER, 1),
        )

        ious, pixels = self._ious(rows[shares >= 0.5])
        weights = np.sqrt(pixels) * (pixels > min(_LEAST_PIXELS, pixels.max() / 2))
        weights, fits = weights / max(weights.sum(), 1e-9), self._best(ious)[1]
        free_fits = self._best(ious * self._is_free)[1]
        return Segment(
            masks=own[np.argsort(-self._counts.clarity[own] * (ious[own] + 1e-3), kind="stable")],
            gaussians=rows,
            shares=shares,
            finds=int(self._is_free[own].sum()),
            matches=int((free_fits > _MATCHING_IOU).sum()),
            agreement=agreement,
            support=weights @ free_fits,
            level_support=np.array([weights @ self._best(ious * own)[1] for own in self._counts.levels.T]),
            confirmation=weights @ fits,
            fits=fits,
        )

    def _ious(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The IoU [M] of some Gaussians with each mask, and their area [V] in each view."""
        step = len(rows) // _SAMPLED_GAUSSIANS + 1
        # A large segment is sampled by its pixels, since a few of its Gaussians may have most of those.
        odds = (self.visible[rows] * (len(rows) / step / max(self.visible[rows].sum(), 1e-9))).clip(max=1)
        odds = odds if step > 1 else np.ones_like(odds)
        is_drawn = np.diff(np.floor(np.cumsum(odds, dtype=float)), prepend=0) > 0
        pixels, both = (1 / odds[is_drawn] @ table[rows[is_drawn]] for table in (self._views, self._masks))
        both = np.minimum(both, self._areas)
        return both / np.maximum(pixels[self._counts.view] + self._areas - both, 1), pixels

    def _best(self, ious: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each view, its mask [V] with the highest of these IoUs [M], and that IoU [V]."""
        order = np.flatnonzero(ious)[np.argsort(ious[ious > 0], kind="stable")]
        masks, fits = np.zeros(len(self._counts.sizes), int), np.zeros(len(self._counts.sizes), np.float32)
        masks[self._counts.view[order]], fits[self._counts.view[order]] = order, ious[order]
        return masks, fits
