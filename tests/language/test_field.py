"""Masks, crops, lifting and the field, on cases small enough to work out on paper."""

import pytest
import torch

from langsplat_st.language.crops import crops_of
from langsplat_st.language.lifting import Lifter, LiftingSettings
from langsplat_st.language.masks import Masks, distinct, without_islands
from langsplat_st.language.peaks import best_level_and_peak


def masks_of(*rows):
    """Each row is a mask of a one-row picture, and its level."""
    pixels = torch.tensor([[[c == "#" for c in mask]] for mask, _ in rows])
    return Masks(pixels, torch.eye(3, dtype=torch.bool)[[level - 1 for _, level in rows]])


def lifted(keep=4):
    lifter = Lifter(4, LiftingSettings(spp=2, segments_per_gaussian=keep))
    ids = torch.tensor([[[0, 0, 0, 1, 2, -1]], [[0, 0, 1, 1, 2, -1]]], dtype=torch.int32)
    lifter.add(0, ids, masks_of(("##....", 1), (".....#", 1), ("..##..", 1), ("####..", 3)), torch.eye(4))
    return lifter.field()


def test_weights_are_shares_of_the_pixels_that_a_gaussian_wins():
    field = lifted()
    assert len(field.table) == 3  # the mask over empty space is dropped
    weights = torch.stack([field.relevancy(one)[:, 0] for one in torch.eye(3)], dim=1)
    # Gaussian 0 wins 2.5 pixels and Gaussian 1 wins 1.5; each also has the prior's half pixel.
    expected = torch.tensor([[2 / 3, 0.5 / 3, 0], [0, 1.5 / 2, 0], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(weights, expected, rtol=1e-3, atol=0)


def test_the_heaviest_segments_stand_in_for_those_that_do_not_fit():
    assert lifted(keep=1).relevancy(torch.tensor([1.0, 0, 0]))[0, 0] == pytest.approx(2.5 / 3, rel=1e-3)


def test_features_are_unit_or_zero_and_any_part_agrees_with_the_whole():
    field = lifted()
    whole = field.features(1)
    torch.testing.assert_close(whole[0], torch.tensor([4.0, 0, 1, 0]) / 17**0.5, rtol=1e-3, atol=0)
    assert whole.norm(dim=1).tolist() == pytest.approx([1, 1, 0, 0])
    ids, matrix = torch.tensor([1, 0]), torch.arange(8.0).view(4, 2)
    torch.testing.assert_close(field.features(1, ids, slice(2, 4)), whole[ids, 2:])
    torch.testing.assert_close(field.features(1, basis=matrix), whole @ matrix)


def test_near_copies_become_the_best_of_them_with_all_their_levels():
    masks = masks_of(("#########.", 1), ("##########", 3), ("##........", 2), ("..........", 2))
    kept, levels = distinct(*masks, torch.tensor([0.8, 0.9, 0.7, 1.0]), duplicate_iou=0.7)
    assert kept.tolist() == [1, 2]
    assert levels.tolist() == [[True, False, True], [False, True, False]]


def test_specks_go_and_real_pieces_stay():
    mask = torch.zeros(30, 30, dtype=torch.bool)
    mask[:10, :10] = mask[20:25, :5] = True
    expected = mask.clone()
    mask[29, 29] = True
    assert torch.equal(without_islands(mask), expected)


def test_crops_are_square_and_one_hides_the_surroundings():
    mask = torch.zeros(40, 60, dtype=torch.bool)
    mask[10:30, 40:50] = True
    alone, among = crops_of(torch.full((40, 60, 3), 255, dtype=torch.uint8), mask, context=1.2, side=20)
    assert alone[:, :, 5:15].min() == 1
    assert alone.mean() == pytest.approx(0.5)
    assert among.min() == pytest.approx(1)


def test_a_region_beats_a_brighter_speck_and_peaks_inside():
    maps = torch.zeros(3, 200, 300)
    maps[0, 10, 10], maps[1, 100:117, 200:217] = 1, 0.4
    assert best_level_and_peak(maps) == (2, (208, 108))
