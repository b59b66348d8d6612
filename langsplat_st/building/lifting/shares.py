"""Turns groups of masks into a field, by computing each Gaussian's share (membership) in each segment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from scipy import sparse
from torch import Tensor

from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.filling import stand_ins
from langsplat_st.fields import SegmentField
from langsplat_st.geometry import Splats

# A prior: every Gaussian starts with this many pixels outside the segment, so that one stray sample cannot make it a
# member.
_PRIOR_PIXELS = 0.5
# A Gaussian with this fraction of its pixels inside a segment's masks gets a share of 1. Gaussians are soft, so even
# true members spill over a mask's edge.
_FULL_MEMBER = 2 / 3
# A segment with less agreement than the first is dropped if its IoU with a common segment exceeds the second.
_RARE_AGREEMENT, _ALIKE_IOU = 0.1, 0.2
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


def measure(mask_counts: MaskCounts, groups: Sequence[np.ndarray]) -> list[Segment]:
    """Computes the shares and the agreement of each group from `join`, and drops rarely found near-duplicates."""
    visible = mask_counts.in_views.sum(axis=0)
    segments = []
    for masks in groups:
        inside = (
            sparse.csr_array(np.ones((1, len(masks)), np.float32)) @ mask_counts.in_masks[masks]
        ).tocoo()
        # Shares come only from the views in which the segment was found. The other views that see its Gaussians lower
        # its agreement.
        in_its_views = mask_counts.in_views[mask_counts.view[masks]][:, inside.col].sum(axis=0)
        share = inside.data / (in_its_views + _PRIOR_PIXELS)
        agreement = share @ in_its_views / (share @ visible[inside.col])
        segments.append(Segment(masks, inside.col, np.minimum(share / _FULL_MEMBER, 1), float(agreement)))
    return _without_rare_duplicates(segments, visible) if segments else []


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
    for unseen, donors, trust in stand_ins(splats, mask_counts.in_views.sum(axis=0)):
        rows[unseen], shares[unseen] = rows[donors], shares[donors] * trust[:, None]
    used = max(1, int(shares.any(0).sum()))  # later slots are empty for every Gaussian
    rows, shares = np.ascontiguousarray(rows[:, :used]), np.ascontiguousarray(shares[:, :used])
    votes = np.stack([mask_counts.levels[s.masks].sum(0) for s in segments])
    return SegmentField(
        segments=torch.from_numpy(rows),
        shares=torch.from_numpy(shares),
        table=table,
        baselines=torch.empty(0),
        agreement=torch.tensor([s.agreement for s in segments], dtype=torch.float32),
        levels=torch.from_numpy(2 * votes >= votes.max(1, keepdims=True)),
        views=torch.tensor([mask_counts.view[s.masks[0]] for s in segments], dtype=torch.int32),
    )


def _strongest(members: Sequence[Segment], count: int, keep: int) -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian's top `keep` segments [N,K], ranked by share times agreement, and its shares in them."""
    kept = np.zeros((count, keep), np.int16 if len(members) <= 2**15 else np.int32)
    shares, merits = np.zeros((count, keep), np.float16), np.zeros((count, keep), np.float32)
    for index, segment in enumerate(members):
        merit, weakest = segment.shares * segment.agreement, merits[segment.gaussians].argmin(1)
        is_better = merit > merits[segment.gaussians, weakest]
        slots = segment.gaussians[is_better], weakest[is_better]
        kept[slots], shares[slots], merits[slots] = index, segment.shares[is_better], merit[is_better]
    for some in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)):
        order = np.argsort(-merits[some], kind="stable")
        kept[some], shares[some] = (np.take_along_axis(rows[some], order, 1) for rows in (kept, shares))
    return kept, shares
