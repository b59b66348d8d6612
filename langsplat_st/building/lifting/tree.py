"""Completes a field of segments into a tree: which segment lies in which, and what chance alone scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from langsplat_st.fields import SegmentField, TreeField, vocabulary
from langsplat_st.fields.queries import Queries, ScoringSettings
from langsplat_st.fields.tree import CROP_WEIGHT

_NESTED = 0.5  # a segment lies in another if that has more than this fraction of its pixels
_FEWEST_MEMBERS = 6  # a segment with fewer Gaussians is a mask on a blur, and counts as having no size
# Baselines are raised to this quantile of them. Otherwise a thing that no everyday word describes would win every
# query that is at all related to it.
_LEAST_BASELINE = 0.25
# Chance is this quantile of the unlikely things' best scores, plus this much for the few that do better still.
_CHANCE_QUANTILE, _CHANCE_TAIL = 0.75, 0.016
# A segment is vague if unlikely words fit it nearly as well as everyday ones. These weigh that, and the logarithm of
# its size, in units of cosine similarity.
_VAGUENESS_WEIGHT, _SIZE_WEIGHT = 0.5, 0.002


def reference_texts(scoring: ScoringSettings) -> list[str]:
    """The texts whose embeddings `as_tree` needs."""
    groups: Sequence[Sequence[str]] = (
        vocabulary.NONSENSE,
        vocabulary.UNLIKELY,
        vocabulary.VOCABULARY,
        scoring.negatives,
    )
    return [scoring.phrase(word) for group in groups for word in group]


def as_tree(field: SegmentField, crops: Tensor, texts: Tensor, pixels: np.ndarray) -> TreeField:
    """`texts` are the embeddings of `reference_texts`, and `pixels` [N] is how much of each Gaussian the views saw."""
    counts = [len(vocabulary.NONSENSE), len(vocabulary.UNLIKELY)]
    nonsense, unlikely, words = texts.split([*counts, len(texts) - sum(counts)])
    baselines = vocabulary.baselines(field.table, words).lerp(vocabulary.baselines(crops, words), CROP_WEIGHT)
    sizes, nesting = _nesting(field, pixels)
    sizes *= torch.tensor([len(members) >= _FEWEST_MEMBERS for members in field.members()])
    tree = TreeField(
        **field.tensors() | {"baselines": baselines.clamp(min=baselines.quantile(_LEAST_BASELINE))},
        crops=crops,
        sizes=sizes,
        nesting=nesting,
        words=words,
        nonsense=normalize(nonsense.sum(0), dim=0),
        chance=torch.zeros(len(crops)),
    )
    vagueness = vocabulary.baselines(field.table.lerp(crops, CROP_WEIGHT), unlikely) - baselines
    doubt = _VAGUENESS_WEIGHT * vagueness - _SIZE_WEIGHT * sizes.clamp(min=1).log()
    # The best of many segments is higher than the best of a few, so this grows with the scene.
    scores, best = tree.scores(Queries(unlikely, len(unlikely), sharpness=1)).max(0)
    return replace(
        tree,
        chance=doubt
        + (scores - tree.size_priors[best] - doubt[best]).quantile(_CHANCE_QUANTILE)
        + _CHANCE_TAIL,
    )


def _nesting(field: SegmentField, pixels: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each segment's size in pixels [S], and the pairs [2,E] of a segment and a larger one that holds most of it."""
    gaussians, slots = (field.shares.numpy() > 0.5).nonzero()
    segments = field.segments.numpy()[gaussians, slots]
    members = sparse.csr_array(
        (np.sqrt(pixels[gaussians]), (segments, gaussians)), (len(field.table), len(pixels))
    )
    shared = (members @ members.T).tocoo()
    sizes = shared.diagonal()
    ranks = sizes.argsort(kind="stable").argsort()
    nested = (ranks[shared.row] < ranks[shared.col]) & (shared.data > _NESTED * sizes[shared.row])
    pairs = np.stack([shared.row[nested], shared.col[nested]])
    return torch.from_numpy(sizes).float(), torch.from_numpy(pairs[:, np.lexsort(pairs)]).long()
