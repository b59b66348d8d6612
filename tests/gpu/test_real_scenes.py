"""Real scenes and the real models, on a GPU."""

import json

import pytest
import torch

import langsplat_st as ls
from langsplat_st.bench import peer
from langsplat_st.building.garage import garage
from langsplat_st.building.settings import load_settings
from langsplat_st.geometry.camera import looking
from langsplat_st.models.embedder import Embedder
from langsplat_st.models.segmenter import Segmenter
from langsplat_st.training.losses import psnr
from tests.commands import command
from tests.data import real
from tests.emulator import NEEDS_GPU

__all__ = ["command"]


def in_the_flat(width, height):
    splats = ls.load_splats(real("splats/apartment.compressed.ply")).to("cuda")
    eye, forward, up = torch.tensor([[0, -3, 0.8], [-0.6, -1, -0.12], [0, 0, 1]])
    view = looking(eye, forward, up, width, height).arguments("cuda")
    return lambda draw=ls.rasterization, **more: draw(
        *splats.geometry, splats.sh, *view, sh_degree=0, **more
    )[0]


def test_sixteen_times_the_samples_gain_12_db_in_the_flat(gpu):
    frame = in_the_flat(320, 180)
    one, sixteen = (float(psnr(frame(spp=spp, seed=0), frame().clamp(0, 1))) for spp in (1, 16))
    assert sixteen > one + 11


def needs_gpu(test):
    for mark in NEEDS_GPU:
        test = mark(test)
    return test


@needs_gpu
def test_the_flat_looks_as_it_does_in_gsplat():
    if reason := peer.why_unavailable():
        pytest.skip(reason)
    frame = in_the_flat(1920, 1080)
    assert psnr(frame(), frame(peer.rasterization).clamp(0, 1)) > 40  # the two caps on alpha are 0.009 apart


@needs_gpu
def test_teatime_trains(command, tmp_path):
    arguments = ("--steps", 3000, "--test-every", 8, "--hold-out", real("lerf_mini/label/teatime"), "--json")
    result = command("train", real("lerf_mini/teatime"), "-o", tmp_path / "teatime.ply", *arguments)
    assert json.loads(result.out)["psnr"] > 26  # a CPU reaches 31 dB in 3,000 steps


@pytest.mark.models
@pytest.mark.parametrize("preset", ["default", "langsplat"])
def test_the_real_models_see_a_motorcycle(gpu, preset):
    changes = [
        "segmenter.size=256",
        "segmenter.points=16",
        "segmenter.crop_layers=0",
        "segmenter.model=facebook/sam-vit-base",
    ]
    settings, device = load_settings(preset, changes), torch.device("cuda", 0)
    try:
        segmenter, embedder = (
            Segmenter(settings.segmenter.model, device),
            Embedder(load_settings().embedder.model, device),
        )
    except ls.SetupError as error:
        pytest.skip(str(error))
    pixels = garage().pictures["left"](741).pixels
    if preset == "langsplat":
        masks = segmenter.segment_as_langsplat(pixels, settings.segmenter, lambda done: None).pixels
    else:
        encoding = segmenter.encode(pixels, settings.segmenter.size)
        masks = segmenter.segment(pixels, encoding, settings.segmenter, torch.tensor([[False]])).pixels
        assert (segmenter.outline(encoding, masks[:1], masks.shape[1:]) & masks[:1]).sum() > masks[
            0
        ].sum() / 2
    assert len(masks) > 0
    everything = torch.ones(1, *pixels.shape[:2], dtype=torch.bool)
    cosines = (
        embedder.embed_masks(pixels, everything, settings.embedder)
        @ embedder.embed_texts(["a motorcycle", "a giraffe"]).T
    )
    assert cosines[0, 0] > cosines[0, 1] + 0.05
