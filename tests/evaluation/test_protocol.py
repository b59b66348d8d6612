"""The protocol against results of LangSplat's own evaluation code."""

import numpy as np
import pytest

from langsplat_st.evaluation import protocol
from langsplat_st.evaluation.summary import wilson

SQUARE, BOX = np.s_[30:57, 40:67], (40, 30, 66, 56)


@pytest.mark.parametrize(
    ("square", "spike_level", "ties", "mask_level", "mask_pixels"),
    [
        (0.75, None, 16, 2, 706),
        (0.3125, None, 16, 2, 706),
        (0.5, 1, 16, 1, 0),
        (0.5, 2, 16, 2, 0),
        (0.25, None, 12_000, 1, 0),
    ],
    ids="ABCDE",
)
def test_the_five_vectors(square, spike_level, ties, mask_level, mask_pixels):
    maps, truth = np.full((3, 100, 120), 0.25, np.float32), np.zeros((100, 120), bool)
    maps[1][SQUARE], truth[SQUARE] = square, True
    if spike_level:
        maps[spike_level - 1, 10, 10] = 1
    smooth = protocol.smoothed(maps)
    found, (level, mask) = protocol.localise(smooth, [BOX]), protocol.segment(maps, smooth)
    assert (found.hit, found.ties, found.strict_hit) == (True, ties, ties == 16)
    if ties == 16:
        assert (found.level, smooth[1, 42:46, 52:56].min()) == (2, smooth.max())
    assert (level, mask.sum(), protocol.iou(mask, truth)) == (mask_level, mask_pixels, mask_pixels / 729)


def test_the_window_is_off_centre_and_mirrors_without_repeating_the_edge():
    maps = np.random.default_rng(0).random((1, 40, 50), np.float32)
    padded = np.pad(maps[0].astype(float), (15, 14), mode="reflect")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (30, 30)).mean((2, 3))
    np.testing.assert_allclose(protocol.smoothed(maps)[0], expected, rtol=2e-7)


@pytest.mark.parametrize(
    ("box", "hit"), [((9, 9, 5, 7), True), ((5, 7, 5, 7), True), ((5.1, 0, 9, 9), False)]
)
def test_boxes_include_their_edges_and_come_in_either_order(box, hit):
    smooth = np.zeros((3, 20, 20), np.float32)
    smooth[1:, 7, 5] = 1
    assert protocol.localise(smooth, [(15, 15, 19, 19), box]) == (2, hit, hit, (5, 7), 1)


def test_the_majority_pass():
    def kept(rows, columns):
        mask = np.zeros((40, 40), bool)
        mask[rows, columns] = True
        return protocol.majority(mask)

    assert (kept(slice(10, 20), slice(10, 20)).sum(), kept(slice(10, 14), slice(10, 16)).sum()) == (80, 0)
    assert kept(slice(37, 39), slice(None))[39].all()  # two of the three rows that vote


def test_polygons_are_truncated_and_include_their_outline():
    square = [(1.9, 1.9), (4.9, 1.9), (4.9, 3.9), (1.9, 3.9)]
    assert protocol.filled([square, square], 10, 10).sum() == 12


def test_the_interval_is_wilsons():
    assert wilson(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert wilson(1.0, 10) == pytest.approx((0.7225, 1.0), abs=1e-4)
