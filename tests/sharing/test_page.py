"""The page that `share` writes, in Chromium."""

import base64
import json
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import langsplat_st as ls
from langsplat_st.fields import DenseField
from langsplat_st.scene import storage
from langsplat_st.sharing.page import write_page
from langsplat_st.support.progress import silent
from langsplat_st.training.losses import psnr
from tests import browser, toy
from tests.raster.scenes import random_case

SOFTWARE = ["--enable-unsafe-swiftshader"]


def opened(path, flags=SOFTWARE):
    return browser.opened(path.as_uri(), path.as_uri(), (360, 480), flags)


def at_rest(page):
    expect(page.locator("canvas")).to_have_attribute("data-sharp", "true", timeout=120_000)
    url = page.locator("canvas").evaluate("(canvas) => canvas.toDataURL()")
    return (
        torch.from_numpy(np.array(Image.open(BytesIO(base64.b64decode(url.partition(",")[2])))))[..., :3]
        / 255
    )


def camera_of(page):
    camera = page.evaluate("viewer.camera")
    return ls.Camera(
        torch.tensor(camera["viewmat"]), torch.tensor(camera["K"]), camera["width"], camera["height"]
    )


def scene_of(built, splats):
    field = DenseField(torch.ones(len(splats), 12))
    return ls.Scene(replace(storage.read(built), splats=splats, field=field), torch.device("cpu"))


@pytest.mark.parametrize("antialiased", [False, True])
def test_at_rest_it_is_the_sorted_picture(built, tmp_path, antialiased):
    """Noise and rounding leave about 35 dB. The picture without harmonics would not pass."""
    case, generator = random_case(count=500), torch.Generator().manual_seed(0)
    kinds = 0.2 * torch.randn(3, 15, 3, generator=generator)
    sh = torch.cat([3 * case.colors[:, None] - 1.5, kinds[torch.arange(500) % 3]], dim=1)
    splats = ls.Splats(
        case.means + torch.tensor([0, 0, 3]), case.quats, 0.5 * case.scales, case.opacities, sh
    )
    scene = scene_of(built, replace(splats, antialiased=antialiased))
    write_page(scene, {}, tmp_path / "a.html", "", silent)
    with opened(tmp_path / "a.html") as page:
        page.locator("canvas").press("ArrowLeft")
        picture, camera = at_rest(page), camera_of(page)
        assert psnr(picture, scene.color(camera)) > 32
        assert psnr(picture, ls.Renderer(replace(splats, sh=sh[:, :1])).color(camera)) < 28
        page.get_by_role("button", name="Pop-free").click()
        picture = at_rest(page)
        assert psnr(picture, scene.renderer.with_depth("plane").color(camera)) > max(
            32, psnr(picture, scene.color(camera))
        )


def test_things_and_queries_are_looked_up_and_shown(built, command, tmp_path):
    text, path = "</script><img src=x onerror=alert(1)> blue $data", tmp_path / "a.html"
    asked = (
        "share",
        built,
        "-o",
        path,
        "--query",
        text,
        "--query",
        "giraffe",
        "--title",
        "</title><b>",
        "--json",
    )
    result = json.loads(command(*asked).out)
    assert (result["things"], result["found"]) == (3, {text: True, "giraffe": False})
    assert str(tmp_path) not in path.read_text() and "already exists" in command(*asked).status
    with opened(path) as page:
        expect(page).to_have_title("</title><b>")
        expect(page.locator("li span")).to_have_count(5)
        page.get_by_label("Search").press_sequentially("BLUE $")
        expect(page.locator("li:visible span")).to_have_text([text])
        page.get_by_label("Isolate").check()
        assert at_rest(page).mean((0, 1)).gt(0.005).tolist() == [False, False, True]
        page.get_by_label("Hide").check()
        assert at_rest(page).mean((0, 1)).gt(0.005).tolist() == [True, True, False]
        page.get_by_role("button", name="blue").click()  # the only result
        expect(page.get_by_role("status")).to_contain_text("Selected")
        page.get_by_label("Search").fill("giraffe")
        expect(page.get_by_role("status")).to_contain_text("was not found")
        page.get_by_label("Search").fill("")
        page.get_by_role("button", name="giraffe").click()
        expect(page.get_by_role("status")).to_contain_text("was not found")

        page.get_by_label("Highlight").check()
        page.get_by_role("button", name="Home").click()
        at_rest(page)
        x, y = toy.pixel_of(camera_of(page), toy.SQUARES["red"]).tolist()
        page.locator("canvas").click(position={"x": x, "y": y})
        expect(page.get_by_role("status")).to_contain_text("Selected")
        page.get_by_label("Isolate").check()
        assert at_rest(page).mean((0, 1)).gt(0.005).tolist() == [True, False, False]


def test_it_takes_at_most_30_bytes_a_gaussian_and_says_when_it_cannot_draw(built, tmp_path):
    case = random_case(count=40_000)  # noise, which does not compress
    sh = torch.randn(40_000, 16, 3, generator=torch.Generator().manual_seed(0))
    splats = ls.Splats(case.means, case.quats, case.scales, case.opacities, sh)
    write_page(scene_of(built, splats), {}, tmp_path / "a.html", "", silent)
    assert (tmp_path / "a.html").stat().st_size <= 30 * len(splats)
    with opened(tmp_path / "a.html", ["--disable-webgl2"]) as page:
        expect(page.get_by_role("alert")).to_contain_text("needs WebGL 2")
