"""LangSplat's rules for masks and crops."""

import pytest
import torch
from segment_anything.utils.amg import generate_crop_boxes

from langsplat_st.building.langsplat import latents
from langsplat_st.models import langsplat_masks
from langsplat_st.models.crops import langsplat_crop
from langsplat_st.models.masks import Masks


def spans(*ranges):
    return torch.stack([(torch.arange(100) >= start) & (torch.arange(100) < end) for start, end in ranges])[
        :, None
    ]


@pytest.mark.parametrize(("width", "height", "layers"), [(988, 731, 1), (361, 487, 2)])
def test_crops_are_those_of_sams_generator(width, height, layers):
    expected, _ = generate_crop_boxes((height, width), layers, 512 / 1500)
    assert [list(box) for box in langsplat_masks.crop_boxes(width, height, layers)] == expected


def test_a_mask_is_dropped_at_its_crops_edge_but_not_at_the_pictures():
    boxes = torch.tensor([[0, 0, 100, 100], [50, 50, 285, 100], [50, 50, 279, 100]])
    assert langsplat_masks.cut_by_crop(boxes, (0, 0, 300, 300), 500, 300).tolist() == [False, True, False]


def test_the_filter_is_not_greedy():
    # The third is a copy only of the second, which is itself dropped. The fifth is inside another, the last weak.
    found = spans((0, 20), (2, 22), (4, 24), (40, 90), (50, 60), (92, 99))
    scores = torch.tensor([0.95, 0.9, 0.85, 0.8, 0.99, 0.7])
    assert langsplat_masks.survivors(found, scores).tolist() == [True, False, False, True, False, False]


def test_small_holes_and_islands_go_but_a_small_mask_stays():
    whole = torch.zeros(60, 60, dtype=torch.bool)
    whole[5:40, 5:40] = True
    whole[20:30, 20:30] = False  # exactly 100 pixels, so it stays a hole
    flawed = whole.clone()
    flawed[8:11, 8:11], flawed[50:55, 50:55] = False, True
    assert torch.equal(langsplat_masks.cleaned(flawed), whole)
    assert langsplat_masks.cleaned(flawed & (torch.arange(60) > 45)).sum() == 25


def test_a_crop_loses_its_last_row_and_column_and_is_centred_on_black():
    mask = torch.zeros(9, 9, dtype=torch.bool)
    mask[2:4, 1:6] = True
    crop = langsplat_crop(torch.full((9, 9, 3), 255, dtype=torch.uint8), mask, side=4)
    assert crop[0, 0].tolist() == [[0] * 4, [1] * 4, [0] * 4, [0] * 4]


def test_later_masks_are_painted_over_earlier_ones():
    planes = latents.painted(Masks(spans((0, 3), (2, 4), (0, 1)), torch.eye(3, dtype=torch.bool)[[0, 0, 2]]))
    assert planes[0, :5].T.tolist() == [[0, 0, 1, 1, -1], [-1] * 5, [2, -1, -1, -1, -1]]
