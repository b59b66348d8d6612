"""Masks, crops, lifting and the field, on cases small enough to work out on paper."""

import numpy as np
import pytest
import torch

import langsplat_st as ls
from langsplat_st.asking.peaks import best_level, peak_of
from langsplat_st.building import embedding
from langsplat_st.building.lifting.counts import MaskCounts
from langsplat_st.building.lifting.joining import join
from langsplat_st.building.lifting.measuring import measure
from langsplat_st.building.lifting.shares import LiftingSettings, lift
from langsplat_st.building.lifting.tiles import plan_tiles
from langsplat_st.models.crops import crop_on_black
from langsplat_st.models.masks import Masks, distinct, without_islands
from langsplat_st.models.prompts import Spots, agreed_boxes


def masks_of(*rows):
    """Each row is a mask of a one-row picture, and its level."""
    pixels = torch.tensor([[[c == "#" for c in mask]] for mask, _ in rows])
    return Masks(pixels, torch.eye(3, dtype=torch.bool)[[level - 1 for _, level in rows]])


def counted(gaussians, views):
    return MaskCounts.joined(
        MaskCounts.of_view(gaussians, view, ids, masks, (ids.shape[2], ids.shape[1]))
        for view, (ids, masks) in enumerate(views)
    )


def row_of_gaussians(count):
    means = torch.nn.functional.pad(torch.arange(float(count))[:, None], (0, 2))
    return ls.Splats(
        means, torch.ones(count, 4), torch.full((count, 3), 0.25), torch.ones(count), torch.zeros(count, 1, 3)
    )


def sighted():
    """Two views of a row of Gaussians, each two pixels wide. The second is shifted, and 6 and 7 are in neither."""
    first = (
        torch.tensor([[[0, 0, 1, 1, 2, 2, 3, 3, -1, -1]]]),
        masks_of(("####......", 1), ("........##", 1), ("########..", 3)),
    )
    second = (
        torch.tensor([[[-1, -1, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]]]),
        masks_of(("..########....", 3), ("............##", 2)),
    )
    return counted(12, [first, second])


def lifted(keep=4):
    segments = sorted(measure(sighted(), join(sighted())), key=lambda segment: segment.masks[0])
    settings = LiftingSettings(spp=1, segments_per_gaussian=keep)
    return lift(row_of_gaussians(12), sighted(), segments, torch.eye(4)[:3], settings)


def test_masks_on_the_same_gaussians_join_with_the_clearest_first():
    # The mask over empty space is dropped, and the whole is clearer in the view that does not cut it off.
    assert [masks.tolist() for masks in join(sighted())] == [[0], [3, 2], [4]]


def test_shares_come_from_the_views_that_found_a_segment_and_agreement_from_all():
    field = lifted()
    assert field.agreement.tolist() == pytest.approx([0.5, 1, 1])
    assert field.views.tolist() == [0, 1, 1]
    assert field.segments[0, :2].tolist() == [1, 0]
    # The subpart's own mask has both of the Gaussian's pixels. The other view's whole fits it by half, so votes by 1/4.
    # Shares are rounded to sixteenths.
    assert field.shares[0].tolist() == pytest.approx([1, 2.5 / (2.5 + 0.5) / 0.85], abs=1 / 32)
    assert field.support.tolist() == pytest.approx([0.75, 1, 1])
    assert lifted(keep=1).segments[0].tolist() == [1]


def test_unseen_gaussians_follow_a_near_neighbour_but_seen_ones_stay_bare():
    field = lifted()
    assert field.covered(1).tolist() == [True] * 4 + [False, True, True] + [False] * 5
    assert field.segments[6, 0] == 2 and field.shares[6, 0] == field.shares[5, 0]


def test_features_are_of_their_level_where_there_is_one_and_any_part_agrees_with_the_whole():
    field = lifted()
    whole = field.features(1)
    torch.testing.assert_close(
        whole[[0, 2, 4]], torch.eye(4)[[0, 1, 3]] * torch.tensor([[1], [1], [0]]), rtol=0, atol=0.01
    )
    torch.testing.assert_close(field.features(1, torch.tensor([2, 0]), slice(1, 3)), whole[[2, 0], 1:3])


def test_prompts_go_to_spots_that_have_no_mask_of_their_own():
    pixels = torch.full((96, 128, 3), 0.5)
    pixels[20:30, 30:40], pixels[60:70, 90:100] = torch.tensor([1.0, 0, 0]), torch.tensor([0.6, 0.5, 0.5])
    table, red = torch.ones(1, 24, 32, dtype=torch.bool), torch.zeros(1, 24, 32, dtype=torch.bool)
    red[0, 4:8, 7:11] = True
    torch.testing.assert_close(Spots(pixels).take(1, table), torch.tensor([[34.5, 24.5]]), rtol=0, atol=1)
    torch.testing.assert_close(
        Spots(pixels).take(1, torch.cat([table, red])), torch.tensor([[94.5, 64.5]]), rtol=0, atol=1
    )
    assert len(Spots(torch.zeros(96, 128, 3)).take(5, table[:0])) == 0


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


def test_a_crop_is_square_and_hides_the_surroundings():
    mask = torch.zeros(40, 60, dtype=torch.bool)
    mask[10:30, 40:50] = True
    (alone,) = crop_on_black(torch.full((40, 60, 3), 255, dtype=torch.uint8), mask, side=20)
    assert alone[:, :, 5:15].min() == 1
    assert alone.mean() == pytest.approx(0.5)


def test_doubtful_masks_that_agree_give_one_box_unless_the_thing_is_known():
    masks = torch.zeros(5, 40, 40, dtype=torch.bool)
    masks[0, 5:20, 5:20] = masks[1, 5:20, 7:24] = masks[2, 25:35, 25:35] = masks[3, 25:35, 25:36] = True
    masks[4, 0, 0] = True  # too small to be worth a box
    assert agreed_boxes(masks[[0, 1, 2, 4]], masks[[3]], 5).tolist() == [[[5, 5], [23, 19]]]
    assert len(agreed_boxes(masks[:3], masks[:0], 1)) == 1
    assert len(agreed_boxes(masks[:0], masks[:0], 5)) == 0


def test_one_tile_serves_the_masks_that_are_large_in_it():
    pixels = torch.zeros(4, 200, 400, dtype=torch.bool)
    pixels[0, 60:140, 60:140] = pixels[1, 60:100, 60:100] = pixels[2, 70:78, 70:78] = True
    pixels[3, 80:120, 340:380] = True
    ids = torch.arange(200 * 400).view(1, 200, 400)
    counts = counted(200 * 400, [(ids, Masks(pixels, torch.ones(4, 3, dtype=torch.bool)))])
    segments = measure(counts, join(counts))
    (tiles,) = plan_tiles(counts, segments, None).tiles
    assert tiles == [((12, 12, 188, 188), [0, 1]), ((312, 56, 400, 144), [3]), ((42, 42, 106, 106), [1, 2])]
    (tiles,) = plan_tiles(counts, segments, own_scale=1.5).tiles
    assert [tile.masks for tile in tiles] == [[0], [1], [3], [2]]


def test_many_views_join_although_each_is_compared_only_with_its_neighbours():
    """The camera slides along 200 Gaussians, of which each run of ten is a thing."""

    def view(first):
        ids = torch.arange(first, first + 80).view(1, 1, 80)
        things = (ids[0] // 10).unique()
        return ids, Masks(ids // 10 == things[:, None, None], torch.ones(len(things), 3, dtype=torch.bool))

    counts = counted(200, [view(first) for first in range(0, 121, 10) for _ in range(5)])
    segments = measure(counts, join(counts))
    assert len(segments) == 20
    assert all(len(set(s.gaussians // 10)) == 1 and s.agreement == pytest.approx(1) for s in segments)


def test_a_region_beats_a_brighter_speck_and_peaks_inside():
    maps = torch.zeros(3, 200, 300)
    maps[0, 10, 10], maps[1, 100:117, 200:217] = 1, 0.4
    assert (best_level(maps), peak_of(maps[1])) == (2, (208, 108))


def test_of_many_segments_those_that_are_rare_or_lie_in_a_wall_are_not_embedded(monkeypatch):
    ids = torch.arange(60).view(1, 1, 60)

    def view(*spans):
        pixels = torch.stack([(ids[0] >= low) & (ids[0] < high) for low, high in spans])
        return ids, Masks(pixels, torch.ones(len(spans), 3, dtype=torch.bool))

    thing, small, picture, variant, scrap = (0, 20), (30, 33), (40, 50), (0, 7), (52, 58)
    counts = counted(60, [view(thing, small, picture, variant, scrap), *[view(thing, small, picture)] * 11])
    monkeypatch.setattr(embedding, "_ALWAYS", 1)
    kept = embedding.worth_embedding(measure(counts, join(counts)), counts, np.arange(60) >= 40)
    assert sorted((s.members.min(), s.members.max() + 1) for s in kept) == [thing, small, picture]
