"""Which of a PLY's comments are passed on, and that those stay true."""

from dataclasses import replace

import pytest
import torch

import langsplat_st as ls
from langsplat_st.formats import comments
from tests import toy

DRAWING = ("SH degree: 0", "postshot.color.eotf=sRGB", "SplatRenderMode: 2dgs", "units meters")
PLACING = (
    "epsg 32632",
    "offsetx 500000.25",
    "Offset: 609424.34 5678598.16 264.02",
    "CRS=EPSG:25832+7837",
    "crs +proj=utm +zone=32 +no_defs",
    'wkt PROJCS["WGS 84 / UTM zone 32N",UNIT["metre",1]]',
)
PRIVATE = (
    "Owner: A. Smith, 12 Garden Road",
    "Origin: 12 Garden Road",
    "epsg 32632, scanned for A. Smith",
    "Units 4 and 5, Mill Lane",
    "Vertical Axis: z (ask Ann)",
    "Generated from /home/ann/flat.ply",
    "phone 555 0100",
)


def test_both_parts_of_a_cut_out_keep_only_how_to_draw_and_place_them(build, capture, command, tmp_path):
    needed = (*DRAWING, *PLACING, "Vertical axis: 0 -1 0")
    ls.save_splats(replace(toy.splats(), comments=PRIVATE + needed), capture / "splats.ply")
    assert build().status == 0
    thing, rest, whole = (tmp_path / name for name in ("thing.ply", "rest.ply", "whole.ply"))
    cut = (
        "extract",
        tmp_path / "scene",
        "red",
        "--no-second-look",
        "-o",
        thing,
        "--rest",
        rest,
        "--overwrite",
    )
    command(*cut)
    assert ls.load_splats(thing).comments == ls.load_splats(rest).comments == needed
    command(*cut, "--upright")
    assert (ls.load_splats(thing).comments, ls.load_splats(rest).comments) == (DRAWING, needed)
    command("convert", tmp_path / "scene", whole)
    assert ls.load_splats(whole).comments == PRIVATE + needed


@pytest.mark.parametrize(
    ("comment", "up"),
    [
        ("Vertical Axis: z", (0, 0, 1)),
        ("vertical axis: -X", (-1, 0, 0)),
        ("up_axis +y", (0, 1, 0)),
        ("Vertical axis: 0 -3 4", (0, -0.6, 0.8)),
        ("Vertical axis: y", None),
        ("Vertical axis: 0 0 0", None),
        ("Vertical axis: unknown", None),
    ],
)
def test_the_declared_vertical_axis(comment, up):
    assert comments.declared_up(["by me", comment]) == up


def test_a_turn_leaves_no_comment_that_has_become_false(command, tmp_path):
    ls.save_splats(
        replace(toy.splats(), comments=("by me", "Vertical Axis: z", "offsetz 7")), tmp_path / "z.ply"
    )
    splats = ls.load_splats(tmp_path / "z.ply")
    assert splats.up == (0, 0, 1)
    command("convert", tmp_path / "z.ply", tmp_path / "a.glb")
    command("convert", tmp_path / "a.glb", tmp_path / "b.ply")
    stood = ls.load_splats(tmp_path / "b.ply")
    torch.testing.assert_close(-stood.means[:, 1], splats.means[:, 2])
    assert (stood.comments, stood.up) == (("by me",), None)
    ls.save_splats(replace(splats, up=(1, 0, 0)), tmp_path / "x.ply")
    assert ls.load_splats(tmp_path / "x.ply").comments == ("by me", "offsetz 7")
