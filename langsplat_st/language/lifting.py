"""From segments' masks to a field: how far each Gaussian belongs to each segment."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Splats
from langsplat_st.language.fields import SegmentField
from langsplat_st.language.filling import stand_ins
from langsplat_st.language.sightings import Sightings

# Pixels outside the segment that every Gaussian starts with, so that one stray sample cannot make it a member.
_PRIOR_PIXELS = 0.5
_FULL_MEMBER = 2 / 3  # of its pixels; Gaussians are soft, so even true members spill over a mask's edge


class LiftingSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    spp: int = Field(ge=1, le=256)
    segments_per_gaussian: int = Field(ge=1, le=64)


def lift(
    splats: Splats,
    sightings: Sightings,
    segments: Sequence[np.ndarray],
    table: Tensor,
    baselines: Tensor,
    settings: LiftingSettings,
) -> SegmentField:
    """`segments` is from `join`, and `table` and `baselines` have a row for each."""
    visible = sightings.in_views.sum(axis=0)
    members, agreement, levels = [], [], []
    for masks in segments:
        inside = (sparse.csr_array(np.ones((1, len(masks)), np.float32)) @ sightings.in_masks[masks]).tocoo()
        # Only the views that found the segment say what belongs to it; the others say how real it is.
        in_its_views = sightings.in_views[sightings.view[masks]][:, inside.col].sum(axis=0)
        share = inside.data / (in_its_views + _PRIOR_PIXELS)
        members.append((inside.col, np.minimum(share / _FULL_MEMBER, 1)))
        agreement.append(share @ in_its_views / (share @ visible[inside.col]))
        votes = sightings.levels[masks].sum(0)
        levels.append(2 * votes >= votes.max())

    rows, shares = _strongest(members, np.array(agreement), len(splats), settings.segments_per_gaussian)
    unseen, donors, trust = stand_ins(splats, visible)
    rows[unseen], shares[unseen] = rows[donors], shares[donors] * trust[:, None]
    return SegmentField(
        segments=torch.from_numpy(rows).to(torch.int16 if len(segments) <= 2**15 else torch.int32),
        shares=torch.from_numpy(shares).half(),
        table=table,
        baselines=baselines,
        agreement=torch.tensor(agreement, dtype=torch.float32),
        levels=torch.from_numpy(np.stack(levels)),
        views=torch.tensor([sightings.view[masks[0]] for masks in segments], dtype=torch.int32),
    )


def _strongest(
    members: list[tuple[np.ndarray, np.ndarray]], agreement: np.ndarray, count: int, keep: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each Gaussian's segments [N,K] and its shares in them."""
    gaussians, shares = (np.concatenate(part) for part in zip(*members, strict=True))
    segments = np.repeat(np.arange(len(members)), [len(part) for part, _ in members])
    order = np.lexsort((-shares * agreement[segments], gaussians))
    rank = np.arange(len(order)) - np.searchsorted(gaussians[order], gaussians[order])
    order, rank = order[rank < keep], rank[rank < keep]
    kept_segments, kept_shares = np.zeros((count, keep), np.int32), np.zeros((count, keep), np.float32)
    kept_segments[gaussians[order], rank], kept_shares[gaussians[order], rank] = (
        segments[order],
        shares[order],
    )
    return kept_segments, kept_shares
