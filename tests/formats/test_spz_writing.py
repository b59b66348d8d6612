"""SPZ files that we write, through our reader and another."""

from dataclasses import replace

import gaussforge
import pytest
import torch

import langsplat_st as ls
from langsplat_st.geometry.rotations import rotations
from tests.raster.scenes import random_case


def splats(degree):
    case, generator = random_case(), torch.Generator().manual_seed(0)
    sh = 1.8 * torch.rand(150, (degree + 1) ** 2, 3, generator=generator) - 0.9
    return ls.Splats(case.means, case.quats, case.scales, case.opacities, sh, antialiased=True)


@pytest.mark.parametrize("degree", range(4))
def test_each_value_comes_back_within_half_a_step(tmp_path, degree):
    ls.save_splats(before := splats(degree), tmp_path / "a.spz")
    after = ls.load_splats(tmp_path / "a.spz")
    assert after.antialiased
    for got, expected, step in (
        (after.means, before.means, 2**-19),
        (after.scales.log(), before.scales.log(), 1 / 16),
        (after.opacities, before.opacities, 1 / 255),
        (after.sh[:, 0], before.sh[:, 0], 1 / 255 / 0.15),
        (after.sh[:, 1:], before.sh[:, 1:], 1 / 128),
        (rotations(after.quats), rotations(before.quats), 0.012),
    ):
        torch.testing.assert_close(got, expected, rtol=0, atol=0.51 * step)


def test_another_program_reads_the_same_gaussians(tmp_path):
    ls.save_splats(splats(2), tmp_path / "a.spz")
    converted = gaussforge.GaussForge().convert((tmp_path / "a.spz").read_bytes(), "spz", "ply")
    (tmp_path / "a.ply").write_bytes(converted["data"])
    theirs, ours = ls.load_splats(tmp_path / "a.ply"), ls.load_splats(tmp_path / "a.spz", spz_frame="RDF")
    for got, expected in zip((*theirs.geometry, theirs.sh), (*ours.geometry, ours.sh), strict=True):
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)


def test_what_the_format_would_ruin_is_refused(tmp_path):
    plain = splats(0)
    for ruined in (
        replace(plain, offset=(5e5, 5e6, 0)),
        replace(plain, scales=1e-5 * plain.scales),
        splats(4),
    ):
        with pytest.raises(ls.InputError, match="Write a .ply"):
            ls.save_splats(ruined, tmp_path / "a.spz")
    ls.save_splats(plain.picked(torch.arange(0)), tmp_path / "a.spz")
    assert len(ls.load_splats(tmp_path / "a.spz")) == 0


@pytest.mark.parametrize(("frame", "stored"), [("RUB", [1, -2, -3]), ("rdf", [1, 2, 3]), ("RFU", [1, 3, -2])])
def test_it_is_written_in_the_frame_that_is_asked_for_and_says_which(frame, stored, command, tmp_path):
    source, output = tmp_path / "a.ply", tmp_path / "a.spz"
    ls.save_splats(before := replace(splats(1), means=torch.tensor([1.0, 2, 3]).repeat(150, 1)), source)
    assert command("convert", source, output, "--spz-frame", frame).status == 0
    assert ls.load_splats(output, spz_frame="RDF").means[0].tolist() == stored
    after = ls.load_splats(output)
    torch.testing.assert_close(
        [after.means, after.sh[:, 1:]], [before.means, before.sh[:, 1:]], rtol=0, atol=0.01
    )
    assert "only for an SPZ" in command("convert", source, tmp_path / "b.ply", "--spz-frame", frame).status
