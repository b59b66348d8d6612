"""What is particular to the GPU's schedule: long lists, batches, passes, and the work that it saves."""

import math

import pytest
import torch

import langsplat_st as ls
from langsplat_st.raster import twin
from langsplat_st.raster.cuda import stages
from langsplat_st.raster.cuda.launching import ArgumentBuffer
from tests.raster.scenes import assert_same_picture, assert_same_winners, on_axis, random_case
from tests.raster.test_depths import planes
from tests.raster.test_gradients import ESTIMATORS, PER_GAUSSIAN, assert_close, exact, ours, with_harmonics
from tests.raster.test_stochastic import SIGMAS


def crowded_tile(count, width=12, height=6):
    """All in one tile, and so small and faint that light gets through them all, and no walk ends early."""
    case, generator = random_case(count, width, height), torch.Generator().manual_seed(1)
    depths = 2 + 3 * torch.rand(count, 1, generator=generator)
    pixels = torch.rand(count, 2, generator=generator) * torch.tensor([width, height])
    rays = torch.cat([pixels, torch.ones(count, 1)], dim=1) @ case.Ks[0].inverse().T
    return case.but(
        means=depths * rays,
        scales=0.02 * case.quats[:, :3].abs(),
        opacities=0.004 + 0.002 * case.opacities,
        viewmats=torch.eye(4)[None],
    )


def test_one_tile_that_holds_50_000_gaussians(cuda):
    case = crowded_tile(50_000)
    alphas, depths = case.exact()
    weights = twin.weights(alphas, depths)
    assert (alphas.amax((1, 2)) > 0).sum() > 10_000 and weights.sum(0).max() < 0.99
    assert (case.render(cuda, spp=1)[2]["radii"] > 0).all()
    assert_same_winners(case.ids(cuda, spp=6, seed=0)[0], twin.winners(alphas, depths, 6, 0))
    assert_same_winners(
        case.ids(cuda, spp=2, seed=0, depth="plane")[0], twin.winners(alphas, planes(case), 2, 0)
    )
    assert_same_picture(case.render(cuda)[0][0], torch.einsum("nhw,nd->hwd", weights, case.colors.double()))
    assert_close(ours(case, cuda), exact(case))


@pytest.mark.parametrize("count", [1, 127, 128, 129, 255, 256, 257, 512, 32_768, 32_769, 33_025])
def test_a_list_of_any_length_is_walked_to_its_end(cuda, count):
    """The sizes are those of a chunk, a batch and a round. Only the last Gaussian reaches the picture's corner."""
    case = on_axis([0.5, 0.9], depths=[2, 3], sigma=0.6, width=16, height=16)
    case.scales[1] = 1e3
    rows = [0] * (count - 1) + [1]
    case = case.but(**{n: getattr(case, n)[rows] for n in PER_GAUSSIAN})
    assert case.render(cuda)[0][0, 0, 0].tolist() == pytest.approx([0, 0.9], abs=1e-5)
    assert set(case.ids(cuda, spp=4, seed=0)[0, :, :4].unique().tolist()) == {-1, count - 1}


def test_a_tile_collects_its_few_gaussians_from_all_along_a_long_list(cuda):
    case = crowded_tile(140_000).but(width=96)
    case.means[::700, 0] += 60 * case.means[::700, 2] / case.Ks[0, 0, 0]  # 60 pixels to the right
    case.opacities[::700] = 0.1
    few = case.but(**{name: getattr(case, name)[::700] for name in PER_GAUSSIAN})
    expected = torch.einsum("nhw,nd->hwd", few.weights(), few.colors.double())
    assert_same_picture(case.render(cuda)[0][0, :, 32:], expected[:, 32:])


def test_in_volume_mode_the_far_tail_of_a_gaussian_reaches_through_a_wall(cuda):
    """The wall is 4.05 standard deviations in front of the centre, and 2.56e-5 of the density lies beyond that."""
    case = on_axis([0.99, 0.99], depths=[10, 14.05], width=128, height=128)
    case.scales[:], case.Ks[0, 0, 0], case.Ks[0, 1, 1] = torch.tensor([[1, 1, 1e-4], [1, 1, 1]]), 1e5, 1e5
    walls = case.but(
        **{name: getattr(case, name)[[0] * 6 + [1]] for name in PER_GAUSSIAN}
    )  # they let 1e-12 through
    ids = walls.ids(cuda, spp=64, seed=0, depth="volume")
    expected = ids.numel() * 2.56e-5 * math.log(100)
    assert (ids == 6).sum() == pytest.approx(expected, abs=SIGMAS * math.sqrt(expected))


@pytest.mark.parametrize("depth", ["center", "plane", "volume"])
def test_the_order_in_which_warps_run_changes_nothing(emulated, depth):
    case, results = random_case(count=3000, width=70, height=40), []
    case = case.but(opacities=0.15 * case.opacities)
    for schedule in range(4):
        emulated.restart(schedule)
        exact_picture = [] if depth == "volume" else [case.render(depth=depth)[0]]
        results.append([case.ids(spp=5, seed=0, depth=depth), *exact_picture])
    assert all(torch.equal(a, b) for result in results for a, b in zip(results[0], result, strict=True))


@pytest.mark.parametrize("depth", ["center", "plane", "volume"])
@pytest.mark.parametrize("unit", [1e-5, 1, 1e7])
def test_skipping_what_is_hidden_leaves_the_cpus_winners(request, depth, unit):
    """In any unit of length, so that depths also fall outside the slabs' range."""
    case = random_case(count=6000, width=100, height=70)
    case.scales[::2, 0] *= 0.01
    case = case.but(means=unit * case.means, scales=unit * case.scales, viewmats=torch.eye(4)[None])
    options = {"spp": 3, "seed": 1, "depth": depth, "near_plane": unit}
    expected = case.ids(**options)
    request.getfixturevalue("emulated")
    assert_same_winners(case.ids(**options), expected)


@pytest.mark.parametrize(("width", "height"), [(1100, 3), (2, 1050)])
def test_more_columns_or_rows_of_tiles_than_a_warp_has_lanes(cuda, width, height):
    case = random_case(count=400, width=width, height=height)
    assert_same_winners(case.ids(cuda, spp=1, seed=0)[0], twin.winners(*case.exact(), 1, 0))


def test_sorting_each_pixel_goes_through_hundreds_of_layers(cuda):
    colors = on_axis([0.01] * 203, width=9, height=6).render(cuda, depth="plane")[0]
    assert_same_picture(colors, 0.01 * 0.99 ** torch.arange(203))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_samples_drawn_in_several_passes_are_the_same(cuda, monkeypatch, estimator):
    case, results = with_harmonics(random_case(), 4), []
    for ids_at_once in (stages.IDS_AT_ONCE, 1):
        monkeypatch.setattr(stages, "IDS_AT_ONCE", ids_at_once)
        options = {"spp": 10, "seed": 0, "sh_degree": 1, "render_mode": "RGB+D"}
        results.append((case.render(cuda, **options)[:2], ours(case, cuda, estimator=estimator, **options)))
    torch.testing.assert_close(results[0][0], results[1][0])
    assert_close(results[0][1], results[1][1])


def test_shading_only_the_winners_gives_the_same_picture(cuda):
    case = with_harmonics(random_case(count=2000), 16)
    options = {"spp": 2, "seed": 0, "sh_degree": 3}
    all_shaded = case.but(colors=case.colors.clone().requires_grad_()).render(cuda, **options)[0]
    assert torch.equal(case.render(cuda, **options)[0], all_shaded)


@pytest.mark.parametrize(
    ("spp", "depth"), [(None, "center"), (None, "plane"), (1, "center"), (4, "plane"), (1, "volume")]
)
def test_a_tile_stops_when_the_rest_is_hidden(emulated, spp, depth):
    """The first few of 2,000 sheets hide the rest. A warp looks at 32 Gaussians before it asks whether to stop."""
    case = on_axis([0.99] * 2000, width=32, height=16)
    case = case.but(scales=torch.tensor([[3.0, 3, 1e-3]] * 2000), colors=case.colors[:, :1])
    case.render(spp=spp, seed=0, depth=depth)
    assert emulated.take_alpha_count() <= 64 * 32 * 16


@pytest.mark.parametrize("options", [{}, {"spp": 4}, {"spp": 4, "estimator": "replay"}])
def test_the_backward_pass_reuses_the_list_and_draws_once(emulated, options):
    ours(random_case(), **options)
    assert emulated.launched["lists.mark_lines"] == 1
    assert sum(
        count for kernel, count in emulated.launched.items() if "winners_center" in kernel
    ) == 2 * bool(options)


def test_gather_takes_rows_that_start_at_any_address(cuda):
    ids = torch.tensor([[[2, -1, 0]]], dtype=torch.int32, device=cuda)
    rows = torch.arange(13.0, device=cuda)[1:].view(3, 4)
    assert ls.gather(ids, rows)[0, :, 0].tolist() == [9, 0, 1]
    colors = on_axis([0.5] * 3).but(colors=rows).render(cuda)[0]
    assert colors[0, 0, 0, 0] == pytest.approx(0.5 * 1 + 0.25 * 5 + 0.125 * 9)


def test_an_id_past_the_rows_shows_as_nan(gpu):
    ids, rows = torch.tensor([[[0, 3]]], device="cuda"), torch.ones(3, 2, device="cuda")
    assert ls.gather(ids, rows).isnan().tolist() == [[[False, False], [True, True]]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"spp": 1},
        {"spp": 5, "estimator": "replay"},
        {"spp": 2, "depth": "plane"},
        {"rasterize_mode": "antialiased"},
    ],
)
def test_neither_a_frame_nor_its_gradient_waits_for_the_gpu(gpu, options):
    case = with_harmonics(random_case(), 4).to("cuda")
    case.means.requires_grad_()
    with gpu():
        image = ls.rasterization(**vars(case), sh_degree=1, render_mode="RGB+ED", **options)[0]
        image.sum().backward()
        ids = ls.visibility(
            case.means, case.quats, case.scales, case.opacities, case.viewmats, case.Ks, 75, 45
        )
        ls.gather(ids, case.means).sum().backward()
    assert case.means.grad.abs().sum() > 0


@pytest.mark.parametrize("spp", [None, 1])
def test_a_tile_reads_only_the_chunks_that_touch_it(emulated, spp):
    """All the Gaussians are in one tile of 64. Each other tile reads a bit, not two uint4s, for each chunk."""
    crowded_tile(40_960).but(width=256, height=128).render(spp=spp)
    chunks = 40_960 // 128
    assert emulated.take_byte_count() == 32 * chunks + 64 * chunks // 8


def test_a_summary_of_more_words_than_a_block_has_threads(cuda):
    """Past a million Gaussians, a tile takes a second round. Only the first and the last are in the right tile."""
    case = on_axis([0.5, 0.9, 0.5], depths=[2, 3, 4], sigma=0.6, width=64, height=16)
    case.means[1, 0] = -0.6
    case = case.but(**{name: getattr(case, name)[[0] + [1] * 1_050_000 + [2]] for name in PER_GAUSSIAN})
    assert case.render(cuda)[0][0, 8, 32].tolist() == pytest.approx([0.5, 0, 0.25], abs=1e-5)


@pytest.mark.parametrize("wrong", [torch.ones(3, 2).double(), torch.ones(2, 3).T])
def test_a_launch_refuses_a_tensor_that_it_would_misread(wrong):
    with pytest.raises(TypeError, match="would misread argument 1"):
        ArgumentBuffer().fill("kernel", (3, wrong))


@pytest.mark.parametrize(("stored", "degree"), [(16, 3), (16, 1), (25, 4), (1, 0)])
def test_harmonics_in_two_parts_are_the_same_as_in_one(device, stored, degree):
    case, results = with_harmonics(random_case(), stored).to(device), []
    sh = case.colors.requires_grad_()
    for colors in (sh, (sh[:, :1], sh[:, 1:])):
        image = ls.rasterization(**vars(case.but(colors=colors)), sh_degree=degree)[0]
        results.append([image, *torch.autograd.grad(image.square().sum(), sh)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert not results[1][1][:, (degree + 1) ** 2 :].any()
