"""Each tab, in Chromium."""

import csv
import re
import threading
import time

import pytest
from playwright.sync_api import expect

import langsplat_st as ls
from tests import toy

# The mean red, green and blue of the canvas.
COLORS = """(canvas) => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), sums = [0, 0, 0, 0];
    data.forEach((value, i) => (sums[i % 4] += (4 * value) / data.length));
    return sums.slice(0, 3);
}"""


def ask(tab, text):
    tab.get_by_label("What are you looking for?").fill(text)
    tab.keyboard.press("Enter")


def choose(tab, label, option):
    tab.get_by_label(label, exact=True).click()
    tab.get_by_role("option", name=option).click()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline


def pose(tab):
    return tab.evaluate("window.viewport.settled()")["pose"]


def test_explore(tab):
    canvas, verdict = tab.locator(".vp canvas"), tab.locator(".vp-verdict")
    ask(tab, "<b>blue</b>")
    expect(verdict).to_contain_text("Found “<b>blue</b>”")
    expect(tab.locator(".vp-legend")).to_be_visible()

    before, box = pose(tab), canvas.bounding_box()
    tab.mouse.move(box["x"] + 50, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 90, box["y"] + 60, steps=4)
    tab.mouse.up()
    assert (pose(tab)["target"], pose(tab)["eye"] == before["eye"]) == (before["target"], False)

    tab.get_by_label("Isolate").check()
    until(lambda: (colors := canvas.evaluate(COLORS))[2] > 20 * max(colors[:2]))
    with tab.expect_request(lambda request: '"volume"' in (request.post_data or "")):
        tab.get_by_label("Volume").check()
    tab.get_by_label("Hide").check()
    until(lambda: (colors := canvas.evaluate(COLORS))[2] < min(colors[:2]) / 5)
    tab.get_by_label("Highlight").check()
    tab.locator(".vp-instances button").click()
    assert pose(tab)["target"] == pytest.approx(toy.SQUARES["blue"], abs=0.05)

    tab.get_by_role("button", name="Cut it out").click()
    with tab.expect_download() as download:
        tab.locator("a[download='b_blue_b.ply']").click()
    download.value.save_as(saved := download.value.path().with_suffix(".ply"))
    assert len(ls.load_splats(saved)) == 144

    ask(tab, "giraffe")
    expect(verdict).to_contain_text("Not found")
    expect(tab.locator(".vp-legend")).to_be_hidden()
    expect(tab.locator(".vp-rate")).to_contain_text("samples")
    canvas.click()
    expect(verdict).to_contain_text("Selected")


def test_compare(tab):
    tab.get_by_role("tab", name="Compare").click()
    figures = tab.locator("#comparison")
    expect(figures).to_contain_text(re.compile(r"1 SPP.*ms.*ms.*dB", re.S))
    ask(tab, "green")
    expect(figures).to_contain_text("Agree")
    for show, spp in (("Features", 4), ("Relevancy", 16)):
        tab.get_by_label(show).check()
        tab.get_by_label("number input for Samples per pixel (SPP)").fill(str(spp))
        expect(figures).to_contain_text(f"{spp} SPP")
    expect(tab.locator("img[src*='file=']:visible")).to_have_count(3)


def test_evaluate(tab, served):
    tab.get_by_role("tab", name="Evaluate").click()
    tab.get_by_role("button", name="Run the evaluation").click()
    expect(tab.locator("#evaluation")).to_contain_text("3/3 (100.0%)")
    first = tab.locator("#strip img").get_attribute("src")
    choose(tab, "Open a query", "blue (view_1)")
    expect(tab.locator("#strip img")).not_to_have_attribute("src", first)

    choose(tab, "View", "view_1 (labelled)")
    ask(tab, "RED ")
    expect(tab.get_by_text("a hit. It is logged")).to_be_visible()
    (row,) = csv.DictReader((served.places.runs / "asked.csv").read_text().splitlines())
    assert (row["view"], row["query"], row["hit"]) == ("view_1", "red", "1")


def test_scenes(tab, served, capture, monkeypatch):
    tab.get_by_role("tab", name="Scenes").click()
    tab.get_by_label("scene (2)").check()
    expect(tab.get_by_label("Scene", exact=True)).to_have_value("scene (2)")

    segment, go_on = toy.FakeSegmenter.segment, threading.Event()

    def slowly(self, pixels, report):
        while not go_on.wait(0.1):
            report(0)
        return segment(self, pixels, report)

    monkeypatch.setattr(toy.FakeSegmenter, "segment", slowly)
    upload = {
        "name": "Mön <i>toy.v2.PLY",
        "mimeType": "application/octet-stream",
        "buffer": (capture / "splats.ply").read_bytes(),
    }
    tab.locator("input[type=file]").set_input_files(upload)
    expect(tab.locator("a[download$='.PLY']")).to_be_visible()
    tab.get_by_role("button", name="Build").click()
    expect(tab.get_by_text("Segmenting")).to_be_visible()
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.locator("#building")).to_contain_text("Cancelled")

    go_on.set()
    tab.get_by_role("button", name="Build").click()
    expect(tab.locator("#building")).to_contain_text("Built Mön_")
    assert [folder.parent for folder in served.places.uploads.iterdir()] == [served.places.uploads]
    tab.get_by_role("tab", name="Explore").click()
    ask(tab, "red")
    expect(tab.locator(".vp-verdict")).to_contain_text("Found")
    assert tab.evaluate("window.viewport.settled()")["selection"]["scene"] == served.library.names[-1]
