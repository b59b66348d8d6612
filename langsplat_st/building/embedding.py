"""Chooses the segments that a query could want, and embeds them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.building.features import FeatureSource, ModelFeatures, Views
from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.measuring import Segment
from langsplat_st.building.lifting.tiles import plan_tiles
from langsplat_st.building.looking.estimate import merits
from langsplat_st.building.settings import Settings
from langsplat_st.support.progress import Progress
from langsplat_st.things.sets import Sets

_ALWAYS, _SHARE = 250, 0.4  # so many segments are kept, and this fraction of all on top of that


def worth_embedding(segments: Sequence[Segment], counts: MaskCounts, is_plain: np.ndarray) -> list[Segment]:
    """The likeliest segments. Most of the others are patches of a wall that only one view gave."""
    if not segments:
        return []
    sets = Sets([segment.members for segment in segments], counts.in_views.sum(axis=0))
    order = np.argsort(-merits(segments, sets, is_plain), kind="stable")
    return [segments[index] for index in np.sort(order[: _ALWAYS + round(_SHARE * len(order))])]


def embedded(
    features: FeatureSource,
    views: Views,
    counts: MaskCounts,
    segments: Sequence[Segment],
    settings: Settings,
    progress: Progress,
) -> tuple[Tensor, Tensor | None]:
    """A field's `table` and `crops`. Without the model itself, there are only crops, and they are the table."""
    clearest = np.array([segment.masks[0] for segment in segments])
    order = np.lexsort((counts.place[clearest], counts.view[clearest]))
    places, shown_in = counts.place[clearest[order]], counts.view[clearest[order]]
    wanted = [torch.from_numpy(places[shown_in == view]) for view in range(len(views))]
    crops = normalize(features.embeddings(views, wanted, progress))[order.argsort()]
    if not isinstance(features, ModelFeatures):
        return crops, None
    plan = plan_tiles(counts, segments, None if features.can_pool else settings.embedder.context)
    return plan.table(features.pooled(views, plan.tiles, progress)), crops
