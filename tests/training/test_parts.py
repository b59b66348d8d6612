"""The loss, the schedule, the start and density control."""

from dataclasses import replace

import pytest
import torch
from gsplat.strategy import DefaultStrategy
from torch.nn.functional import conv2d

import langsplat_st as ls
from langsplat_st.capture.photos import Picture
from langsplat_st.geometry.camera import looking
from langsplat_st.support.progress import silent
from langsplat_st.training.checkpoint import Checkpoint
from langsplat_st.training.density import DensityControl
from langsplat_st.training.fitting import fit
from langsplat_st.training.losses import ssim
from langsplat_st.training.model import TrainableSplats, unactivated
from langsplat_st.training.place import covering_views
from langsplat_st.training.schedule import Schedule, default_schedule
from langsplat_st.training.scoring import quality
from langsplat_st.training.start import initial_splats
from tests import toy
from tests.raster.scenes import random_case

CPU = torch.device("cpu")


@pytest.mark.parametrize("shape", [(37, 53), (4, 3)])
def test_ssim_and_its_gradient_match_the_textbook(shape):
    x, y = torch.rand(2, *shape, 3, generator=torch.Generator().manual_seed(0))
    x = (0.3 * x + 0.7 * y).requires_grad_()
    taps = torch.exp(-((torch.arange(11.0) - 5) ** 2) / 4.5)
    window = (taps[:, None] * taps / taps.sum() ** 2)[None, None]

    def mean(image):
        return conv2d(image.permute(2, 0, 1)[:, None], window, padding=5)

    mx, my = mean(x), mean(y)
    luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
    contrast = (2 * (mean(x * y) - mx * my) + 9e-4) / (mean(x * x) - mx**2 + mean(y * y) - my**2 + 9e-4)
    expected, actual = (luminance * contrast).mean(), ssim(x, y)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, x), torch.autograd.grad(expected, x), rtol=1e-3, atol=1e-6
    )


def test_a_gpu_gets_the_published_schedule():
    schedule = default_schedule(torch.device("cuda"))
    assert (schedule.steps, schedule.refine_steps) == (30_000, range(600, 15_000, 100))
    assert [schedule.sh_degree(step) for step in (999, 1000, 3000, 9000)] == [0, 1, 3, 3]
    assert [schedule.rates(step, 1)["means"] for step in (0, 30_000)] == pytest.approx([1.6e-4, 1.6e-6])
    tuning = default_schedule(CPU, fine_tuning=True, spp=128)
    assert (tuning.steps, len(tuning.refine_steps), tuning.rates(0, 1)["means"]) == (
        1000,
        0,
        pytest.approx(1.6e-5),
    )


def test_a_short_run_grows_with_the_place_but_keeps_what_was_asked_for():
    short = default_schedule(CPU)
    table, house, town = (short.for_place(views) for views in (12, 80, 5000))
    assert (table.steps, table.max_gaussians, table.narrowing) == (3000, 100_000, 0)
    assert (house.steps, house.max_gaussians) == (6000, 400_000) and house.narrowing > 0
    assert town.max_gaussians == 600_000
    asked = default_schedule(CPU, steps=500).for_place(80)
    assert (asked.steps, asked.max_gaussians) == (500, 400_000)
    for fixed in (default_schedule(torch.device("cuda")), default_schedule(CPU, fine_tuning=True)):
        assert fixed.for_place(80) == fixed


def test_a_place_is_as_large_as_the_photos_that_it_takes_to_cover_it():
    steps = torch.arange(0, 40, 0.2), torch.arange(-1, 1, 0.2), torch.tensor([2.0])
    wall = initial_splats(points := torch.cartesian_prod(*steps), points.sin().abs(), [], 10_000, 0)

    def walk(length):
        eyes = torch.nn.functional.pad(torch.linspace(1, length, 60)[:, None], (0, 2))
        return [looking(eye, torch.eye(3)[2], torch.eye(3)[1], 64, 48, 53) for eye in eyes]

    assert covering_views(wall, walk(3), CPU) == 8  # the fewest that there can be
    assert (
        17 <= covering_views(wall, walk(39), CPU) <= 34
    )  # each sees 2 of its 40 units, and 85% must be seen once or twice


def test_narrowing_makes_wide_gaussians_narrower_and_still_fits_the_photos(tmp_path):
    pictures = [Picture(camera, toy.photo_of(camera)) for camera in toy.cameras().values()]
    start, widths = replace(toy.splats(), scales=2 * toy.splats().scales), []
    for narrowing in (0, 0.7):
        schedule = Schedule(100, 128, 1000, brisk=True, narrowing=narrowing)
        with Checkpoint(tmp_path / f"{narrowing}.ply", "") as checkpoint:
            fitted = fit(start, pictures, schedule, CPU, checkpoint, silent)
        widths.append(fitted.scales.amax(1).quantile(0.9))
        assert quality(ls.Renderer(fitted, CPU), pictures, None).psnr > 30
    assert widths[1] < 1.28 / 80 * 3.7 < widths[0]  # the limit, at the farthest square's corner


def refined(step, most):
    """The toy after one round of density control in which every Gaussian wants to grow."""
    model = TrainableSplats(unactivated(toy.splats()), CPU)
    control = DensityControl(Schedule(30_000, 128, most), 10.0, {}, CPU)
    for at in (step - 1, step):
        splats = model.splats()
        meta = ls.rasterization(*splats.geometry, splats.means, *toy.cameras()["view_2"].arguments(CPU))[2]
        control.watch(model, at, meta)
        meta["means2d"].sum().backward()
        control.refine(model, at, meta)
    return model.splats()


def test_growth_stops_at_the_cap():
    assert [len(refined(600, most)) for most in (400, 500, 5000)] == [432, 500, 864]


def test_opacity_is_reset_every_3000_steps():
    assert refined(2900, 500).opacities.min().item() == pytest.approx(0.9)
    assert refined(3000, 500).opacities.max().item() == pytest.approx(0.01)


def test_without_points_the_start_is_guessed_from_the_photos():
    pictures = [Picture(camera, toy.photo_of(camera)) for camera in toy.cameras(9).values()]
    start = initial_splats(torch.empty(0, 3), torch.empty(0, 3), pictures, most=5000, seed=0)
    red = start.means[start.sh[:, 0, 0] > 1]
    assert len(start) == 5000 and len(red) > 50
    assert (red.median(0).values - torch.tensor(toy.SQUARES["red"])).norm() < toy.HALF_SIDE


@pytest.mark.parametrize("packed", [False, True])
def test_gsplats_own_strategy_densifies_by_absgrad(packed):
    case = random_case()
    values = {"means": case.means, "quats": case.quats, "scales": case.scales.log()}
    params = torch.nn.ParameterDict(values | {"opacities": case.opacities.logit(1e-3), "colors": case.colors})
    optimizers = {name: torch.optim.Adam([value], 1e-3) for name, value in params.items()}
    strategy = DefaultStrategy(absgrad=True, refine_start_iter=0, refine_every=1)
    state, activated = (
        strategy.initialize_state(),
        {"scales": params["scales"].exp(), "opacities": params["opacities"].sigmoid()},
    )
    image, _, meta = ls.rasterization(**vars(case) | dict(params) | activated, absgrad=True, packed=packed)
    strategy.step_pre_backward(params, optimizers, state, 1, meta)
    image.mean().backward()
    strategy.step_post_backward(params, optimizers, state, 1, meta, packed=packed)
    assert len(params["means"]) > len(case.means)
