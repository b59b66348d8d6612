"""What only hardware can show: races, streams, threads and graphs, and agreement with gsplat's kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import langsplat_st as ls
from langsplat_st.bench import peer
from tests.emulator import NEEDS_GPU
from tests.raster.scenes import assert_same_picture, random_case
from tests.raster.test_gradients import LEAVES, probe, with_harmonics, with_leaves

pytestmark = NEEDS_GPU


def test_a_crowded_frame_repeats_exactly_on_any_stream_and_thread():
    case = random_case(count=100_000, width=640, height=480)
    expected = case.ids("cuda", spp=4, seed=0)

    def on_a_new_stream(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return case.ids("cuda", spp=4, seed=0)

    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(ids, expected) for ids in pool.map(on_a_new_stream, range(8)))


@pytest.mark.parametrize("spp", [None, 1, 5])
def test_a_captured_frame_replays_with_a_new_camera_and_seed(spp):
    case, seed = (
        with_harmonics(random_case(count=5000, cameras=2), 16).to("cuda"),
        torch.tensor(0, device="cuda"),
    )
    viewmats = case.viewmats[:1].clone()

    def frame():
        one_camera = case.but(viewmats=viewmats, Ks=case.Ks[:1])
        return ls.rasterization(**vars(one_camera), sh_degree=3, spp=spp, seed=seed)[0]

    first = frame()  # compiles the kernels
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = frame()
    graph.replay()
    assert torch.equal(captured, first)
    viewmats.copy_(case.viewmats[1:])
    seed.add_(1)
    graph.replay()
    assert torch.equal(captured, frame()) and not torch.equal(captured, first)


@pytest.mark.parametrize("channels", [3, 40])
def test_sorted_pictures_and_gradients_are_gsplats(channels):
    """gsplat caps alpha at 0.999, so the opacities stay under both caps. It drops the fragment that takes a pixel's
    transmittance under 1e-4, which then had a weight of up to 1e-4 * 0.9 / 0.1."""
    if reason := peer.why_unavailable():
        pytest.skip(reason)
    case, results = random_case(count=2000, width=200, height=150, channels=channels), []
    for rasterization in (ls.rasterization, peer.rasterization):
        leaves = with_leaves(case.but(opacities=0.9 * case.opacities).to("cuda"))
        image, alphas, _ = rasterization(**vars(leaves))
        gradients = torch.autograd.grad(
            probe(image.cpu(), alphas.cpu()), [getattr(leaves, n) for n in LEAVES]
        )
        results.append((image.detach().cpu(), gradients))
    (image, ours), (expected, theirs) = results
    assert_same_picture(image, expected, 1.2e-3)
    for name, a, b in zip(LEAVES, ours, theirs, strict=True):
        if name == "viewmats":
            a, b = a[:, :3], b[:, :3]
        assert (a - b).norm() <= 0.02 * b.norm(), name
