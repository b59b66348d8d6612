"""Turns groups of masks into a field, by computing each Gaussian's share (membership) in each segment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from scipy import sparse
from torch import Tensor

from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.fields import SegmentField
from langsplat_st.geometry import Splats
from langsplat_st.things.neighbours import SEEN_PIXELS, stand_ins

# A prior: every Gaussian starts with this many pixels outside the segment, so that one stray sample cannot make it a
# member.
_PRIOR_PIXELS = 0.5
# A Gaussian with this fraction of its pixels inside a segment's masks gets a share of 1. Gaussians are soft, so even
# true members spill over a mask's edge.
_FULL_MEMBER = 0.85
# A segment with less agreement than the first is dropped if its IoU with a common segment exceeds the second.
_RARE_AGREEMENT, _ALIKE_IOU = 0.1, 0.2
_LEAST_INSIDE = 0.2  # a Gaussian with less of its pixels in the masks gets no share
_VOTING_IOU = 0.3  # a view's best mask for a segment has no vote if it fits worse than this
_LEAST_PIXELS = 30  # for a view to count as seeing a segment
_ROWS_AT_ONCE = 65_536


class LiftingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    spp: int = Field(ge=1, le=256)
    segments_per_gaussian: int = Field(ge=1, le=64)


class Segment(NamedTuple):
    masks: np.ndarray  # from `join`
    gaussians: np.ndarray
    shares: np.ndarray  # of each of those Gaussians
    agreement: float
    support: float = 0.0


def measure(counts: MaskCounts, groups: Sequence[np.ndarray]) -> list[Segment]:
    """Computes the shares, agreement and support of each group from `join`, and drops rarely found near-duplicates.

    Shares are counted twice: in the group's own masks, and then in the best fitting mask of every view.
    """
    by_gaussian, visible, segments = counts.in_views.T.tocsr(), counts.in_views.sum(axis=0), []

    def voted(masks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gaussians in these masks, the fraction of each that is inside, and its pixels in the masks' views."""
        inside = (sparse.csr_array(weights[None].astype(np.float32)) @ counts.in_masks[masks]).tocoo()
        pixels = by_gaussian[inside.col] @ np.bincount(counts.view[masks], weights, len(counts.sizes)).astype(
            np.float32
        )
        return inside.col, inside.data / (pixels + _PRIOR_PIXELS), pixels

    for masks in groups:
        rows, share, pixels = voted(masks, np.ones(len(masks)))
        agreement = float(share @ pixels / (share @ visible[rows]))
        segments.append(Segment(masks, rows, np.minimum(share * 1.5, 1), agreement))
    segments = _without_rare_duplicates(segments, visible) if segments else []

    masks_by_gaussian, areas = counts.in_masks.T.tocsr(), counts.in_masks.sum(axis=1)

    def best_masks(segment: Segment) -> tuple[np.ndarray, np.ndarray, float]:
        """The mask of each view that fits a segment best, the IoU of each, and their weighted mean."""
        rows = segment.gaussians[segment.shares >= 0.5]
        pixels, both = by_gaussian[rows].sum(axis=0), masks_by_gaussian[rows].sum(axis=0)
        ious = both / np.maximum(pixels[counts.view] + areas - both, 1)
        order = np.flatnonzero(ious)[np.argsort(-ious[ious > 0], kind="stable")]
        views, firsts = np.unique(counts.view[order], return_index=True)
        weights = np.sqrt(pixels) * (pixels > min(_LEAST_PIXELS, pixels.max() / 2))
        return (
            order[firsts],
            ious[order[firsts]],
            weights[views] @ ious[order[firsts]] / max(weights.sum(), 1e-9),
        )

    for index, segment in enumerate(segments):
        masks, ious, _ = best_masks(segment)
        if (is_voter := ious > _VOTING_IOU).any():
            rows, share, _ = voted(masks[is_voter], (ious[is_voter] / ious.max()) ** 2)
            segment = segment._replace(
                gaussians=rows[share > _LEAST_INSIDE],
                shares=np.minimum(share[share > _LEAST_INSIDE] / _FULL_MEMBER, 1),
            )
        segments[index] = segment._replace(support=best_masks(segment)[2])
    return segments


def _without_rare_duplicates(segments: list[Segment], visible: np.ndarray) -> list[Segment]:
    """Drops rarely found segments that overlap a commonly found segment.

    A rare segment with no such overlap is kept, because it may be a small object.
    """
    ends = np.cumsum([0, *(len(s.gaussians) for s in segments)])
    values = np.concatenate([s.shares * np.sqrt(visible[s.gaussians]) for s in segments])
    members = sparse.csr_array((values, np.concatenate([s.gaussians for s in segments]), ends))
    rare, sizes = np.array([s.agreement < _RARE_AGREEMENT for s in segments]), members.power(2).sum(axis=1)
    both = (members[rare] @ members[~rare].T).tocoo()
    alike = both.data > _ALIKE_IOU * (sizes[rare][both.row] + sizes[~rare][both.col] - both.data)
    redundant = set(np.flatnonzero(rare)[both.row[alike]].tolist())
    return [segment for i, segment in enumerate(segments) if i not in redundant]


def lift(
    splats: Splats,
    mask_counts: MaskCounts,
    segments: Sequence[Segment],
    table: Tensor,
    settings: LiftingSettings,
) -> SegmentField:
    """Assembles the field, filling in unseen Gaussians. `table` has a row for each segment."""
    rows, shares = _strongest(segments, len(splats), settings.segments_per_gaussian)
    pixels = mask_counts.in_views.sum(axis=0)
    for unseen, donors in stand_ins(splats, pixels >= SEEN_PIXELS):
        rows[unseen], shares[unseen] = rows[donors], shares[donors]
    used = max(1, int(shares.any(0).sum()))  # later slots are empty for every Gaussian
    rows, shares = np.ascontiguousarray(rows[:, :used]), np.ascontiguousarray(shares[:, :used])
    votes = np.stack([mask_counts.levels[s.masks].sum(0) for s in segments])
    return SegmentField(
        segments=torch.from_numpy(rows),
        shares=torch.from_numpy(shares),
        table=table,
        agreement=torch.tensor([s.agreement for s in segments], dtype=torch.float32),
        levels=torch.from_numpy(2 * votes >= votes.max(1, keepdims=True)),
        views=torch.tensor([mask_counts.view[s.masks[0]] for s in segments], dtype=torch.int32),
        support=torch.tensor([s.support for s in segments], dtype=torch.float32),
        pixels=torch.from_numpy(pixels).float(),
    )


def _strongest(members: Sequence[Segment], count: int, keep: int) -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian's top `keep` segments [N,K], ranked by share times support, and its shares in them."""
    kept = np.zeros((count, keep), np.int16 if len(members) <= 2**15 else np.int32)
    shares, merits = np.zeros((count, keep), np.float16), np.zeros((count, keep), np.float32)
    for index, segment in enumerate(members):
        merit, weakest = segment.shares * (segment.support + 1e-3), merits[segment.gaussians].argmin(1)
        is_better = merit > merits[segment.gaussians, weakest]
        slots = segment.gaussians[is_better], weakest[is_better]
        kept[slots], shares[slots], merits[slots] = index, segment.shares[is_better], merit[is_better]
    for some in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)):
        order = np.argsort(-merits[some], kind="stable")
        kept[some], shares[some] = (np.take_along_axis(rows[some], order, 1) for rows in (kept, shares))
    return kept, shares
