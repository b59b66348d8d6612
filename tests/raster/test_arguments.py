"""What the rasterizer accepts, and how it refuses the rest."""

import subprocess
import sys

import pytest
import torch

import langsplat_st as ls
from tests.raster.scenes import random_case


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"camera_model": "fisheye"}, "camera_model"),
        ({"with_ut": True}, "with_ut"),
        ({"covars": torch.zeros(1)}, "covars"),
        ({"no_such_thing": 1}, "no_such_thing"),
        ({"render_mode": "RGBA"}, "render_mode"),
        ({"depth": "nearest"}, "depth"),
        ({"spp": 0}, "spp"),
        ({"spp": 1.5}, "spp"),
        ({"spp": 10**9}, "spp"),
        ({"spp": 1, "seed": "a"}, "seed"),
        ({"near_plane": -1}, "near_plane"),
        ({"sh_degree": 1}, "colors"),
        ({"backgrounds": torch.zeros(3)}, "backgrounds"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(ls.InputError, match=f"`{named}`"):
        random_case().render(**options)


@pytest.mark.parametrize(
    "change",
    [
        {"quats": torch.zeros(149, 4)},
        {"opacities": torch.zeros(150, 1)},
        {"colors": torch.zeros(150, 0)},
        {"colors": torch.zeros(150, 3, dtype=torch.uint8)},
        {"viewmats": torch.eye(4)},
        {"Ks": torch.zeros(2, 3, 3)},
        {"width": 0},
        {"height": 10**6},
    ],
)
def test_a_bad_argument_is_named(change):
    with pytest.raises(ls.InputError, match=f"`{next(iter(change))}`"):
        random_case().but(**change).render()


def test_too_few_harmonics_for_the_degree():
    with pytest.raises(ls.InputError, match="needs 9 coefficients"):
        random_case().but(colors=torch.zeros(150, 4, 3)).render(sh_degree=2)


def test_an_output_larger_than_memory_is_refused():
    huge = random_case(channels=4096, width=30_000, height=30_000)
    with pytest.raises(ls.InputError, match="GB"):
        huge.render()
    with pytest.raises(ls.InputError, match="GB"):
        huge.ids(spp=4096)


def test_doubles_strided_tensors_and_gsplats_defaults_change_nothing():
    case = random_case()
    other = case.to(torch.float64).but(colors=case.colors.T.contiguous().T)
    assert torch.equal(other.render(rasterize_mode="classic", tile_size=8, covars=None)[0], case.render()[0])


def test_packed_meta_lists_the_pairs_in_view(device):
    case = random_case(cameras=2)
    dense, packed = (case.render(device, spp=1, packed=packed)[2] for packed in (False, True))
    assert dense["gaussian_ids"] is None
    assert len(packed["radii"]) == (dense["radii"][..., 0] > 0).sum()
    assert torch.equal(packed["means2d"], dense["means2d"][packed["camera_ids"], packed["gaussian_ids"]])


def test_radius_clip_drops_small_gaussians(device):
    case = random_case()
    everything, clipped = (
        case.render(device, spp=1, radius_clip=clip)[2]["radii"].amax(-1) for clip in (0, 5)
    )
    assert torch.equal(clipped, everything * (everything > 5))


def test_the_rasterizer_imports_only_torch_and_numpy():
    script = (
        "import sys, torch, numpy; before = set(sys.modules); import langsplat_st as ls; ls.rasterization;"
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "{'langsplat_st'}"
