"""What the masks so far say about the scene, in the form that the next round needs."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from langsplat_st.building.lifting.counts import MaskCounts, pixel_wins
from langsplat_st.building.lifting.measuring import Segment
from langsplat_st.building.looking.shots import Shot
from langsplat_st.things.neighbours import SEEN_PIXELS
from langsplat_st.things.sets import SAME_IOU, Sets
from langsplat_st.things.tree import leaves_of

_ROUGH_SIDE, _ROUGH_SPP, _ROUGH_SHARE = 128, 6, 0.4
_PLAIN_DOUBT = 0.7  # how much less likely a segment is to be a thing if it lies in a floor or a wall
_ENOUGH_FINDS, _ENOUGH_GAUSSIANS = 3, 100


def merits(segments: Sequence[Segment], sets: Sets, is_plain: np.ndarray) -> np.ndarray:
    """[S] from 0 to 1: how likely each segment is to be a thing or a part, as far as can be told without a name."""
    support, finds = np.array([(segment.support, segment.finds) for segment in segments]).T
    found = (finds / _ENOUGH_FINDS).clip(max=1) ** 0.5
    solid = (np.diff(sets.members.indptr) / _ENOUGH_GAUSSIANS).clip(max=1) ** 0.25
    return support * found * solid * (1 - _PLAIN_DOUBT * sets.mean(is_plain))


class Estimate:
    """S segments, and the V shots that have been taken."""

    def __init__(
        self, counts: MaskCounts, segments: Sequence[Segment], is_plain: np.ndarray, donors: np.ndarray
    ) -> None:
        """`is_plain` [N] marks floors, walls and ceilings. `donors` [N] say whom a Gaussian follows while unseen."""
        self.segments, self.is_plain = segments, is_plain
        self.seen = counts.in_views.sum(axis=0)
        self.sets = Sets([segment.members for segment in segments], self.seen + 1e-3)
        leaders = np.where(self.seen < SEEN_PIXELS, donors, np.arange(len(donors), dtype=donors.dtype))
        # With the unseen Gaussians that follow its own, a segment can also be drawn from behind.
        self._by_gaussian = (self.sets.members @ leaves_of(leaders, len(leaders))).T.tocsr()  # [N,S]
        self.areas = self.shown(counts.in_views)  # [V,S]
        self.merits = merits(segments, self.sets, is_plain)
        # [S]: what another look at each is worth. Larger things have more to be missed.
        self.worth = self.merits**2 * np.diff(self.sets.members.indptr) ** (1 / 3)

    def shown(self, pixels: sparse.csr_array) -> np.ndarray:
        """Each segment's area [V,S] in pictures in which the Gaussians win these `pixels` [V,N]."""
        return (pixels @ self._by_gaussian).toarray()

    def roughs(self, shot: Shot, segments: np.ndarray) -> Tensor:
        """Small masks [B,h,w] of where some segments are expected in a shot."""
        ids = shot.renderer.ids(shot.camera.reduced(_ROUGH_SIDE), _ROUGH_SPP, seed=0).cpu()
        shares = (pixel_wins(ids, len(self.seen)) @ self._by_gaussian)[:, segments].toarray()
        return torch.from_numpy(shares.T > _ROUGH_SHARE).reshape(-1, *ids.shape[1:])

    def change_since(self, earlier: "Estimate") -> float:
        """The fraction of the segments' worth that is in new ones, or in ones that have other Gaussians now."""
        is_same = (self.sets.ious(earlier.sets) > SAME_IOU).sum(axis=1) > 0
        return float(self.worth @ ~is_same / max(self.worth.sum(), 1e-9))
