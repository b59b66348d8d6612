"""The tree of segments, on a bear, a plate of cookies and two mugs that are laid out by hand."""

import hashlib
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from langsplat_st.building.lifting.tree import as_tree
from langsplat_st.fields import SegmentField, vocabulary
from langsplat_st.fields.queries import Queries
from langsplat_st.fields.vocabulary import VOCABULARY

AXES = ("bear", "face", "plate", "cookies", "mug", "everyday", "nonsense", "other")
# For each segment: its Gaussians, its level, and its cosine similarity to some words.
SEGMENTS = {
    "bear": (range(0, 10), 3, {"bear": 0.10}),
    "face": (range(0, 3), 2, {"bear": 0.102, "face": 0.10}),
    "full plate": (range(10, 20), 3, {"plate": 0.09, "cookies": 0.07}),
    "cookies": (range(10, 14), 2, {"cookies": 0.10}),
    "clear mug": (range(20, 24), 3, {"mug": 0.12}),
    "dim mug": (range(24, 28), 2, {"mug": 0.11, "nonsense": 0.05}),
}


def vector(**cosines):
    values = torch.tensor([cosines.get(axis, 0.0) for axis in AXES])
    values[-1] = (1 - values.square().sum()).clamp(min=0).sqrt()
    return values


def tree(fewest=1):
    segments, shares = torch.zeros(30, 2, dtype=torch.int16), torch.zeros(30, 2, dtype=torch.float16)
    for index, (rows, _, _) in enumerate(SEGMENTS.values()):
        slot = int(shares[rows[0]].sum())
        segments[rows, slot], shares[rows, slot] = index, 1
    table = torch.stack([vector(**cosines) for _, _, cosines in SEGMENTS.values()])
    levels = torch.eye(3, dtype=torch.bool)[[level - 1 for _, level, _ in SEGMENTS.values()]]
    field = SegmentField(segments, shares, table, torch.empty(0), torch.ones(6), levels, torch.zeros(6).int())
    texts = [vector(nonsense=1)] * len(vocabulary.NONSENSE) + [vector(everyday=1)] * (
        len(vocabulary.UNLIKELY) + 5
    )
    with patch("langsplat_st.building.lifting.tree._FEWEST_MEMBERS", fewest):
        return as_tree(field, table, torch.stack(texts), np.ones(30))


def asked(**cosines):
    return Queries(normalize(torch.tensor([[cosines.get(axis, 0.0) for axis in AXES]])), 1, sharpness=60)


def picked(field, word):
    match = field.match(asked(**{word: 1.0}), None)
    regions = [region for region in match.regions(match.level) if region.margin > 0.05]
    return [region.membership(None).nonzero()[:, 0].tolist() for region in regions]


def test_segments_nest_by_their_gaussians():
    assert tree().nesting.T.tolist() == [[1, 0], [3, 2]]
    assert tree().sizes.tolist() == [10, 3, 10, 4, 4, 4]
    assert tree(fewest=4).sizes.tolist() == [10, 0, 10, 4, 4, 4]


@pytest.mark.parametrize(
    ("word", "names"),
    [("bear", ["bear"]), ("face", ["face"]), ("cookies", ["cookies"]), ("mug", ["clear mug", "dim mug"])],
)
def test_a_name_picks_the_whole_the_part_the_contents_or_every_sibling(word, names):
    assert picked(tree(), word) == [list(SEGMENTS[name][0]) for name in names]


def test_the_heat_is_on_what_was_picked():
    heat = tree().gaussian_relevancy(asked(cookies=1.0))[:, 0, 1]
    assert heat[10:14].tolist() == [1] * 4 and heat[14:].max() < 0.06


def test_a_margin_is_what_is_left_over_chance_and_nonsense_has_none():
    field = tree()
    margin = field.match(asked(mug=1.0), None).margin
    assert margin == pytest.approx(
        0.12 - 0.016, abs=0.003
    )  # the mug is smaller than the segment that chance picks
    assert replace(field, chance=field.chance + 0.1).match(asked(mug=1.0), None).margin == pytest.approx(
        margin - 0.1
    )
    assert field.match(asked(nonsense=1.0), None).margin < 0


def test_the_words_are_those_whose_embeddings_scenes_of_version_2_store():
    assert hashlib.sha256(",".join(VOCABULARY).encode()).hexdigest()[:12] == "ab6a71f7f53c"
