"""Turns measured segments into a field, which holds each Gaussian's share (membership) in a few of them."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.measuring import Segment
from langsplat_st.fields import SegmentField
from langsplat_st.geometry import Splats
from langsplat_st.things.neighbours import SEEN_PIXELS, stand_ins

_ROWS_AT_ONCE = 65_536
_SHARE_STEPS = 16  # shares are rounded to so many steps, which makes the stored field much smaller


class LiftingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    spp: int = Field(ge=1, le=256)
    segments_per_gaussian: int = Field(ge=1, le=64)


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
        shares=torch.from_numpy(np.round(shares * _SHARE_STEPS) / _SHARE_STEPS),
        table=table,
        agreement=torch.tensor([s.agreement for s in segments], dtype=torch.float32),
        levels=torch.from_numpy(2 * votes >= votes.max(1, keepdims=True)),
        views=torch.tensor([mask_counts.view[s.masks[0]] for s in segments], dtype=torch.int32),
        support=torch.tensor([s.support for s in segments], dtype=torch.float32),
        pixels=torch.from_numpy(pixels).float(),
        matches=torch.tensor([s.matches for s in segments], dtype=torch.int32),
        level_support=torch.from_numpy(np.stack([s.level_support for s in segments])).float(),
        confirmation=torch.tensor([s.confirmation for s in segments], dtype=torch.float32),
    )


def _strongest(members: Sequence[Segment], count: int, keep: int) -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian's top `keep` segments [N,K], ranked by share times support, and its shares in them."""
    kept = np.zeros((count, keep), np.int16 if len(members) <= 2**15 else np.int32)
    shares, merits = np.zeros((count, keep), np.float16), np.zeros((count, keep), np.float32)
    for index, segment in enumerate(members):
        merit, weakest = (
            segment.shares * (segment.support + segment.confirmation + 1e-3),
            merits[segment.gaussians].argmin(1),
        )
        is_better = merit > merits[segment.gaussians, weakest]
        slots = segment.gaussians[is_better], weakest[is_better]
        kept[slots], shares[slots], merits[slots] = index, segment.shares[is_better], merit[is_better]
    for some in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)):
        order = np.argsort(-merits[some], kind="stable")
        kept[some], shares[some] = (np.take_along_axis(rows[some], order, 1) for rows in (kept, shares))
    return kept, shares
