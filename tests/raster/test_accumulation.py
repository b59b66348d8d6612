"""Temporal accumulation."""

import pytest
import torch

import langsplat_st as ls
from tests.raster.scenes import on_axis, random_case


def add(accumulator, case, seed, spp=1):
    frames, alphas, _ = case.render(spp=spp, seed=seed, render_mode="RGB+D")
    return accumulator.add(frames[0], alphas[0], case.viewmats[0], case.Ks[0], spp), frames[0, ..., :-1]


def shifted(case, x):
    viewmats = case.viewmats.clone()
    viewmats[0, 0, 3] -= x
    return case.but(viewmats=viewmats)


def wall(extra=()):
    """Coloured by position, and noisy: half of its samples go to a second, inverted layer just behind."""
    grid = torch.cartesian_prod(torch.linspace(-3, 3, 61), torch.linspace(-2, 2, 41))
    ramp = (grid[:, :1] + 3) / 6
    means = torch.cat([torch.nn.functional.pad(grid, (0, 1), value=z) for z in (5.0, 5.05)] + list(extra))
    count = len(means)
    colors = torch.cat([ramp, ramp * 0 + 0.3, torch.full((count - 2 * len(grid), 1), 2.0)])
    opacities = torch.where(means[:, 2] == 5, 0.1, 0.99)
    quats, scales = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1), torch.full((count, 3), 0.1)
    return on_axis([1]).but(means=means, quats=quats, scales=scales, opacities=opacities, colors=colors)


def test_a_still_camera_gives_the_mean_of_its_samples():
    accumulator, case, spps = ls.Accumulator(), random_case(), (1, 4, 2)
    results = [add(accumulator, case, seed, spp) for seed, spp in enumerate(spps)]
    torch.testing.assert_close(
        results[-1][0], sum(n * frame for n, (_, frame) in zip(spps, results, strict=True)) / 7
    )
    assert (accumulator.samples == 7).all()
    accumulator.reset()
    assert torch.equal(*add(accumulator, case, 9))


def test_the_count_is_capped():
    accumulator = ls.Accumulator(most_samples=3)
    for seed in range(5):
        add(accumulator, random_case(), seed)
    assert (accumulator.samples == 3).all()


@pytest.mark.parametrize("size", [64, 96])
def test_history_follows_a_moving_camera_and_starts_afresh_at_the_new_edge(size):
    accumulator, case = ls.Accumulator(moving_samples=30), wall()
    for seed in range(30):
        add(accumulator, case, seed)
    moved = shifted(case, 0.5)  # ten pixels
    moved = moved.but(width=size, height=size, Ks=moved.Ks * torch.tensor([[size / 64], [size / 64], [1]]))
    mean, frame = add(accumulator, moved, 99)
    exact, kept = moved.render()[0][0], size * 54 // 64
    # 31 samples have a 31st of the variance; a sixth leaves room for what interpolation blurs.
    assert (mean - exact)[:, :kept].square().mean() < (frame - exact)[:, :kept].square().mean() / 6
    assert (accumulator.samples[:, kept + 1 :] == 1).all()


def test_what_comes_out_from_behind_something_keeps_no_ghost_of_it():
    accumulator, case = ls.Accumulator(), wall([torch.tensor([[0.0, 0, 1]]).repeat(300, 1)])
    for seed in range(8):
        assert add(accumulator, case, seed)[0][32, 32] == pytest.approx(2)
    mean, _ = add(accumulator, shifted(case, 0.6), 9)
    assert mean[28:36, 16:24].max() <= 1  # the wall there was hidden, and has no colour over 1
    assert (accumulator.samples[28:36, 16:24] == 1).all()
