"""What each tab does, in Chromium."""

import csv
import re
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from langsplat_st.building import model_jobs
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.views.poses import Pose
from tests import toy
from tests.app.steps import (
    COLORS,
    PRIMARIES,
    ask,
    choose,
    click_square,
    cut_out,
    downloaded,
    drag,
    go_to,
    pose,
    press,
    upload,
)
from tests.browser import until


def test_explore(tab, monkeypatch):
    canvas, verdict = tab.locator(".vp canvas"), tab.locator(".vp-verdict")
    ask(tab, "<b>blue</b>", "Found “<b>blue</b>”")
    expect(tab.locator(".vp-legend")).to_be_visible()

    home = pose(tab)
    drag(tab)
    assert (pose(tab)["target"], pose(tab)["eye"] == home["eye"]) == (home["target"], False)

    tab.get_by_label("Isolate").check()
    until(lambda: (colors := canvas.evaluate(COLORS))[2] > 20 * max(colors[:2]))
    with tab.expect_request(lambda request: '"volume"' in (request.post_data or "")):
        tab.get_by_label("Volume").check()
    tab.get_by_label("Hide").check()
    until(lambda: (colors := canvas.evaluate(COLORS))[2] < min(colors[:2]) / 5)
    tab.get_by_label("Highlight").check()
    tab.locator(".vp-instances button").click()
    assert pose(tab)["target"] == pytest.approx(toy.SQUARES["blue"], abs=0.05)
    assert cut_out(tab, "b_blue_b.ply") == {"blue": 144}
    press(tab, "Make a page to share")
    assert "\\u003cb>blue" in downloaded(tab, "scene.html").read_text()

    ask(tab, "giraffe", "Not found")
    expect(tab.locator(".vp-legend")).to_be_hidden()
    press(tab, "Home")
    assert pose(tab) == home
    press(tab, "Walk")
    drag(tab)
    assert (pose(tab)["eye"], pose(tab)["target"] == home["target"]) == (home["eye"], False)
    tab.keyboard.press("w")
    assert pose(tab)["eye"][2] > home["eye"][2] + 0.1

    example, seen = Image.new("RGBA", (900, 700), "lime"), []
    example.paste((255, 0, 0, 0), (0, 0, 200, 200))
    example.save(picture := BytesIO(), "PNG")
    embed = toy.FakeEmbedder.embed_picture
    monkeypatch.setattr(
        toy.FakeEmbedder, "embed_picture", lambda self, pixels: seen.append(pixels) or embed(self, pixels)
    )
    for contents, words in (
        (b"text", "a.png is not a picture"),
        (picture.getvalue(), "Found the picture's thing"),
    ):
        with tab.expect_file_chooser() as chooser:
            press(tab, "By picture")
        chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": contents})
        expect(tab.get_by_text(words)).to_be_visible()
    assert seen[0][0, 0].tolist() == [0, 0, 0]  # as in the library, a transparent corner is black
    press(tab, "Find")  # with no words, which must not erase the answer
    assert cut_out(tab, "selection.ply") == {"green": 144}
    go_to(tab, "Compare")
    expect(tab.locator("#comparison")).to_contain_text("Agree")
    expect(verdict).to_contain_text("Found")


def test_the_inventory_and_mending(tab, served):
    file = file_safe(served.library["scene"].scene.thing(1).name) + ".ply"
    tab.get_by_text("Inventory").click()
    tab.locator(".things-list button").last.scroll_into_view_if_needed()
    expect(tab.locator(".things-list img[src]")).to_have_count(3)
    tab.locator(".things-dots button").first.click()
    expect(tab.locator(".vp-verdict")).to_contain_text("(#1)")
    (first,) = (
        name for name, at in toy.SQUARES.items() if pose(tab)["target"] == pytest.approx(at, abs=0.05)
    )
    other = next(name for name in toy.SQUARES if name != first)

    tab.locator(".vp canvas").press("h")
    press(tab, "Mend")
    expect(tab.locator(".vp-sides")).to_be_visible()
    tab.wait_for_timeout(1200)  # for the flight home
    click_square(tab, other)
    expect(tab.locator(".edits-log li")).to_have_count(1)
    assert cut_out(tab, file) == {first: 144, other: 144}
    press(tab, "Take pieces off")
    click_square(tab, other)
    expect(tab.locator(".edits-log li")).to_have_count(2)
    assert cut_out(tab, file) == {first: 144}
    tab.get_by_role("button", name="Undo: keep").click()
    expect(tab.locator(".edits-log li")).to_have_count(1)
    assert cut_out(tab, file) == {first: 144, other: 144}

    canvas, channels = tab.locator(".vp canvas"), [name in (first, other) for name in toy.SQUARES]
    tab.get_by_label("Isolate").check()
    until(lambda: canvas.evaluate(PRIMARIES) == channels)
    tab.get_by_label("Highlight").check()
    tab.get_by_label("Subpart").check()
    assert cut_out(tab, file) == {first: 144, other: 144}
    tab.reload()
    assert len(served.library["scene"].scene.inventory()) == 2
    expect(tab.locator(".vp-rate")).to_contain_text("samples")
    tab.get_by_label("Best").check()
    ask(tab, first, "Found")
    assert cut_out(tab, f"{first}.ply") == {first: 144, other: 144}


def test_compare(tab):
    go_to(tab, "Compare")
    figures = tab.locator("#comparison")
    expect(figures).to_contain_text(re.compile(r"Sorted.*ms.*1 SPP,.*ms.*dB.*1 SPP resolved.*ms.*dB", re.S))
    ask(tab, "green")
    expect(figures).to_contain_text("Agree")
    for show, spp in (("Features", 4), ("Relevancy", 16)):
        tab.get_by_label(show).check()
        tab.get_by_label("number input for Samples per pixel (SPP)").fill(str(spp))
        expect(figures).to_contain_text(f"{spp} SPP")
    expect(tab.locator(".compare-pictures img:visible")).to_have_count(5)

    for control in ("Subpart", "Volume"):
        before = [tab.get_by_alt_text(name).get_attribute("src") for name in ("Stochastic", "Difference")]
        go_to(tab, "Explore")
        tab.get_by_label(control).check()
        go_to(tab, "Compare")
        expect(figures).to_contain_text("16 SPP")
        assert tab.get_by_alt_text("Stochastic").get_attribute("src") != before[0]
    expect(figures).to_contain_text("Volume depth cannot be sorted")


def test_evaluate(tab, served):
    go_to(tab, "Evaluate")
    press(tab, "Run the evaluation")
    expect(tab.locator("#evaluation")).to_contain_text("3/3 (100.0%)")
    expect(tab.locator("#strip img")).to_be_visible()
    tab.reload()
    expect(tab.locator(".vp-rate")).to_contain_text("samples")
    go_to(tab, "Evaluate")
    expect(tab.locator("#evaluation")).to_contain_text("3/3 (100.0%)")
    assert len(list(served.places.runs.iterdir())) == 1
    expect(tab.locator("#strip img")).to_be_visible()
    first = tab.locator("#strip img").get_attribute("src")
    choose(tab, "Open a query", "blue (view_1)")
    expect(tab.locator("#strip img[src]")).not_to_have_attribute("src", first)

    choose(tab, "View", "view_1 (labelled)")
    expect(tab.locator(".bar-labelled button")).to_have_text(list(toy.SQUARES))
    ask(tab, "RED ")
    expect(tab.get_by_text("a hit. It is logged")).to_be_visible()
    (row,) = csv.DictReader((served.places.runs / "asked.csv").read_text().splitlines())
    assert (row["view"], row["query"], row["hit"]) == ("view_1", "red", "1")
    expect(tab.locator(".vp canvas")).to_have_attribute("data-ring", re.compile(r"\d"))
    scene = served.library["scene"].scene
    shown = Pose.model_validate(pose(tab)).camera(scene.up)
    ring = [float(x) for x in tab.locator(".vp canvas").get_attribute("data-ring").split(",")]
    ringed = scene.gaussian_at(shown, ring[0] * shown.width, ring[1] * shown.height)
    scored = scene.gaussian_at(
        "view_1", float(row["x"]) / 2, float(row["y"]) / 2
    )  # labels are twice the size
    assert (scene.splats.means[ringed] - scene.splats.means[scored]).norm() < 0.1  # of a square's side of 0.6

    ask(tab, "giraffe")
    expect(tab.locator(".bar-score, .bar-strip").filter(visible=True)).to_have_count(0)
    (served.places.runs / "asked.csv").unlink()
    (served.places.runs / "asked.csv").mkdir()
    press(tab, "green")
    expect(tab.get_by_text("a hit. It could not be logged")).to_be_visible()
    choose(tab, "Scene", "scene (2)")
    expect(tab.locator(".bar-score, .bar-strip, #evaluation").filter(visible=True)).to_have_count(0)


def test_scenes(tab, served, capture, held):
    go_to(tab, "Scenes")
    for name in ("scene (2)", "scene"):
        tab.get_by_role("radio", name=name, exact=True).check()
        expect(tab.get_by_label("Scene", exact=True)).to_have_value(name)
        expect(tab.locator(".scenes-about")).to_contain_text(f"{name}: 432 Gaussians")

    upload(tab, "wrong.txt", b"words")
    press(tab, "Build")
    expect(tab.locator("#building")).to_contain_text("Upload a file that ends in")
    tab.reload()
    go_to(tab, "Scenes")
    expect(tab.locator("#building")).to_contain_text("Upload a file that ends in")
    upload(tab, "Mön & toy.v2.PLY", (capture / "splats.ply").read_bytes())
    expect(tab.locator("#building")).not_to_contain_text("Upload a file")
    go_on = held(model_jobs, "segment", lambda worker, *_: worker.report(0))
    press(tab, "Build")
    expect(tab.locator("#building")).to_contain_text("Segmenting")

    tab.reload()
    go_to(tab, "Scenes")
    expect(tab.locator("#building")).to_contain_text("Segmenting")
    press(tab, "Cancel")
    expect(tab.locator("#building")).to_contain_text("Cancelled")

    go_on.set()
    upload(tab, "Mön & toy.v2.PLY", (capture / "splats.ply").read_bytes())
    press(tab, "Build")
    expect(tab.locator("#building")).to_contain_text("Built Mön")
    assert [folder.parent for folder in served.places.uploads.iterdir()] == [served.places.uploads]
    expect(tab.get_by_label("Scene", exact=True)).to_have_value(served.library.names[-1])
    go_to(tab, "Explore")
    ask(tab, "red", "Found")
