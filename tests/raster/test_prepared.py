"""`ls.Renderer` skips chunks of Gaussians, and must still give exactly what the plain functions do."""

from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.raster import chunks, cpu
from tests.raster.scenes import random_case
from tests.raster.test_hostile_scenes import STRANGE


def crowd(seed, degree=0):
    """Thousands of small Gaussians all round the camera and a few huge ones. Many are copies, so depths tie."""
    case, generator = (
        random_case(count=6000, width=101, height=67, seed=seed),
        torch.Generator().manual_seed(seed),
    )
    case.means[3000:], case.scales[20:] = case.means[:3000].flip(0), 0.15 * case.scales[20:]
    sh = 0.5 * torch.randn(6000, (degree + 1) ** 2, 3, generator=generator)
    splats = ls.Splats(3 * case.means, case.quats, 3 * case.scales, case.opacities, sh)
    return splats, ls.Camera(case.viewmats[0], case.Ks[0], case.width, case.height)


def assert_same_frames(splats, camera, spp, depth="center"):
    renderer, arguments = ls.Renderer(splats, "cpu", 0.01, depth), camera.arguments("cpu")
    options = {"spp": spp, "seed": 5, "depth": depth, "rasterize_mode": splats.rasterize_mode}

    def plain(rows, **more):
        return ls.rasterization(*splats.geometry, rows, *arguments, **options, **more)[0][0]

    if spp:
        assert torch.equal(
            renderer.ids(camera, spp, 5), ls.visibility(*splats.geometry, *arguments, **options)[0]
        )
    assert torch.equal(
        renderer.color(camera, spp, 5), plain(splats.sh, sh_degree=splats.sh_degree).clamp(0, 1)
    )
    assert torch.equal(renderer.depth(camera, spp, 5), plain(splats.means, render_mode="ED")[..., 0])
    rows = splats.sh[:, 0].repeat(1, 3)
    assert torch.equal(renderer.rasterize(rows, camera, spp, 5), plain(rows))


@pytest.fixture(autouse=True)
def small_waves(monkeypatch):
    monkeypatch.setattr(chunks, "_FIRST_WAVE", 2)


@pytest.mark.parametrize("degree", [0, 2])
@pytest.mark.parametrize("spp", [None, 1, 2, 3, 7])
def test_frames_are_those_of_the_plain_functions(spp, degree):
    assert_same_frames(*crowd(spp or 0, degree), spp)


@pytest.mark.parametrize(("spp", "depth"), [(None, "plane"), (2, "plane"), (2, "volume")])
def test_so_are_those_of_other_depth_modes(spp, depth):
    assert_same_frames(*crowd(1, 1), spp, depth)


@pytest.mark.parametrize("spp", [None, 1])
def test_so_are_antialiased_ones(spp):
    splats, camera = crowd(2)
    assert_same_frames(replace(splats, antialiased=True), camera, spp)


@pytest.mark.parametrize("seed", range(6))
def test_so_are_those_of_strange_numbers_and_cameras(seed):
    (splats, camera), generator = crowd(seed), torch.Generator().manual_seed(seed)
    for values in splats.geometry:
        strange = torch.tensor(STRANGE)[torch.randint(len(STRANGE), values.shape, generator=generator)]
        values.copy_(
            torch.where(torch.rand(values.shape, generator=generator) < 0.002 * seed, strange, values)
        )
    camera.K[seed % 2, seed % 2] *= (-1, 0.1, 8)[seed % 3]
    camera.viewmat[:3] *= 1 + seed
    renderer = ls.Renderer(splats, "cpu", 0.01)
    assert torch.equal(
        renderer.ids(camera, 2), ls.visibility(*splats.geometry, *camera.arguments("cpu"), 2, 0)[0]
    )


def test_no_gaussians_give_the_backdrop():
    splats, camera = crowd(0, 1)
    renderer = ls.Renderer(splats.picked(torch.arange(0)), "cpu")
    assert all((renderer.color(camera, spp, backdrop=0.5) == 0.5).all() for spp in (None, 1))


def test_what_is_hidden_or_behind_the_camera_is_not_projected(monkeypatch):
    splats, camera = crowd(0)
    camera = replace(camera, viewmat=torch.eye(4))
    splats.scales.fill_(0.01)
    splats.means[:, 2] += 10 * splats.means[:, 2].sign()
    splats.means[:10], splats.scales[:10], splats.opacities[:10] = torch.tensor([0, 0, 1.0]), 100, 1
    projected, run = [], cpu.run

    def counting(name, *arguments):
        projected.extend(arguments[4] if name == "project_chunks" else [])
        return run(name, *arguments)

    monkeypatch.setattr(cpu, "run", counting)
    renderer = ls.Renderer(splats, "cpu")
    assert renderer.ids(camera).max() < 10 and len(projected) < 10  # of 49
    projected.clear()
    renderer.color(replace(camera, viewmat=torch.diag(torch.tensor([-1.0, 1, -1, 1]))))
    assert 0 < 128 * len(projected) < 2 * (splats.means[:, 2] < 0).sum()


def test_gradients_reach_the_rows():
    splats, camera = crowd(0)
    rows = torch.ones(len(splats), 1, requires_grad=True)
    image = ls.Renderer(splats, "cpu").rasterize(rows, camera)
    image.sum().backward()
    torch.testing.assert_close(rows.grad.sum(), image.sum(), rtol=1e-4, atol=0)
