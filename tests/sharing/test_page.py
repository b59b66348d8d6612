"""The page that `share` writes, in Chromium."""

import base64
import json
import re
import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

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
IWER = Path(sys.prefix, "node_modules/iwer/build/iwer.min.js")
# A Quest 3 with its eyes at the origin. Like the real one, it gives each eye a frustum that is not centred.
HEADSET = """;
window.device = new IWER.XRDevice(IWER.metaQuest3, { stereoEnabled: true });
device.installRuntime({ forceInstall: true });
const { get } = Object.getOwnPropertyDescriptor(XRView.prototype, "projectionMatrix");
Object.defineProperty(XRView.prototype, "projectionMatrix", {
  get() { return Object.assign([...get.call(this)], { 8: this.eye === "left" ? -0.2 : 0.2, 9: -0.1 }); },
});"""
PUSH = """async ([hand, x, y, frames]) => {
  const frame = () => new Promise((done) => device.activeSession.requestAnimationFrame(done));
  device.controllers[hand].updateAxes("thumbstick", x, y);
  for (let i = 0; i < frames; i++) await frame();
  device.controllers[hand].updateAxes("thumbstick", 0, 0);
  for (let i = 0; i < 2; i++) await frame();
}"""


def opened(path, flags=SOFTWARE, script=None):
    return browser.opened(path.as_uri(), path.as_uri(), (360, 480), flags, script)


def decoded(url):
    return (
        torch.from_numpy(np.array(Image.open(BytesIO(base64.b64decode(url.partition(",")[2])))))[..., :3]
        / 255
    )


def at_rest(page):
    expect(page.locator("canvas")).to_have_attribute("data-sharp", "true", timeout=120_000)
    return decoded(page.locator("canvas").evaluate("(canvas) => canvas.toDataURL()"))


def as_camera(camera):
    viewmat, K = (torch.tensor(camera[name], dtype=torch.float32) for name in ("viewmat", "K"))
    return ls.Camera(viewmat, K, camera["width"], camera["height"])


def camera_of(page):
    return as_camera(page.evaluate("viewer.camera"))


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


@pytest.mark.parametrize(("count", "faintness"), [(500, 1), (4000, 0.06)])
def test_one_resolved_sample_is_as_good_as_the_cpus(built, tmp_path, count, faintness):
    """Their random numbers differ. Faint Gaussians give some blocks over 32 candidates, and so a third texel."""
    case = random_case(count)
    splats = ls.Splats(
        case.means + torch.tensor([0, 0, 3]),
        case.quats,
        case.scales,
        faintness * case.opacities,
        3 * case.colors[:, None] - 1.5,
    )
    write_page(scene := scene_of(built, splats), {}, tmp_path / "a.html", "", silent)
    with opened(tmp_path / "a.html") as page:
        expect(page.locator("canvas")).to_have_attribute("data-samples", re.compile(r"\d"))
        for depth in ("center", "plane"):
            renderer, camera = scene.renderer.with_depth(depth), camera_of(page)
            exact, picture = renderer.color(camera), decoded(page.evaluate("viewer.frame(5)"))
            assert psnr(picture, exact) == pytest.approx(
                psnr(renderer.color(camera, 1, resolve=True), exact), abs=1
            )
            assert psnr(picture, exact) > psnr(decoded(page.evaluate("viewer.frame(5, false)")), exact) + 10
            page.get_by_role("button", name="Pop-free").click()


def test_in_an_emulated_headset_both_eyes_see_the_scene_and_sticks_move(built, tmp_path):
    if not IWER.exists():
        pytest.skip("needs iwer, which `make test` installs if there is npm")
    scene = ls.Scene.open(built)
    write_page(scene, {}, tmp_path / "a.html", "", silent)
    with opened(tmp_path / "a.html", script=IWER.read_text(encoding="utf-8") + HEADSET) as page:
        at_rest(page)
        home = camera_of(page)
        page.get_by_role("button", name="Enter VR").click()
        page.wait_for_function("viewer.eyes.length === 2")
        url, eyes = page.evaluate("[document.querySelector('canvas').toDataURL(), viewer.eyes]")
        left, right = map(as_camera, eyes)
        assert (right.position - left.position) @ home.viewmat[0, :3] > 0 and left.K[0, 2] > right.K[0, 2]
        for picture, camera in zip(decoded(url).chunk(2, dim=1), (left, right), strict=True):
            exact = scene.renderer.with_depth("plane").color(camera)
            assert exact.mean() > 0.01 and psnr(picture, exact) > 30

        def pushed(hand, x, y, frames):
            page.evaluate(PUSH, [hand, x, y, frames])
            return [as_camera(eye) for eye in page.evaluate("viewer.eyes")]

        walked = pushed("left", 0, -1, 4)
        step = left.viewmat[:3, :3] @ (walked[0].position - left.position)
        assert step[2] > 0 and step[:2].abs().max() < 1e-4
        turned = pushed("right", 1, 0, 6)  # one step, however long the stick is held
        assert (left.viewmat[:3, :3] @ turned[0].viewmat[2, :3]).tolist() == pytest.approx(
            [0.5, 0, 0.866], abs=1e-3
        )
        torch.testing.assert_close(*(sum(eye.position for eye in eyes) for eyes in (turned, walked)))
        page.evaluate("device.activeSession.end()")
        assert psnr(at_rest(page), scene.color(camera_of(page))) > 32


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
