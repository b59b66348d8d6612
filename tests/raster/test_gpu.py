"""What only hardware can show: races, streams and threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import langsplat_st as ls
from tests.raster.scenes import random_case

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def test_a_crowded_frame_repeats_exactly_on_any_stream_and_thread():
    case = random_case(count=100_000, width=640, height=480)
    expected = case.ids("cuda", spp=4, seed=0)

    def on_a_new_stream(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return case.ids("cuda", spp=4, seed=0)

    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(ids, expected) for ids in pool.map(on_a_new_stream, range(8)))


def test_a_frame_never_waits_for_the_gpu():
    arguments = vars(random_case().to("cuda"))
    expected = ls.rasterization(**arguments, spp=5, seed=0)[0]
    torch.cuda.set_sync_debug_mode("error")
    try:
        again = ls.rasterization(**arguments, spp=5, seed=0)[0]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(again, expected)
