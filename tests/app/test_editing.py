"""Editing in Chromium, on the made house."""

import json
from contextlib import contextmanager

import pytest
import torch
from playwright.sync_api import expect

import langsplat_st as ls
from langsplat_st.app.library import Library, Places
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, start
from langsplat_st.asking.ranking import Ranker
from langsplat_st.views.poses import Pose
from tests import browser, toy
from tests.app.steps import ask, click_square, downloaded, pose, press
from tests.browser import until
from tests.editing import house
from tests.editing.house import ID


@contextmanager
def app_on(folder, read_only=False):
    places = Places(None, folder.with_name("runs"), folder.with_name("uploads"))
    page = create_page(Library([folder], torch.device("cpu"), places=places, read_only=read_only))
    try:
        url = start(page, Address(), browser=False)
        with browser.opened(url, url) as tab:
            expect(tab.locator(".vp-rate")).to_contain_text("samples")
            yield tab
    finally:
        page.close()


def on_screen(tab, point):
    tab.locator(".vp canvas").scroll_into_view_if_needed()
    box = tab.locator(".vp canvas").bounding_box()
    camera = Pose(**pose(tab)).camera(house.UP, box["width"], box["height"])
    return (toy.pixel_of(camera, point) + torch.tensor([box["x"], box["y"]])).tolist()


def test_correct_restage_and_export(tmp_path, fake_models):
    scene = ls.Scene.open(folder := house.write(tmp_path / "house", house.contents()))
    with app_on(folder) as tab:
        verdict, log = tab.locator(".vp-verdict"), tab.locator(".edits-log li")
        tab.mouse.click(*on_screen(tab, (8.0, 2.4, 0.5)))
        expect(tab.locator(".edits-about")).to_contain_text("sofa, in the living room: 1.8")
        expect(tab.locator(".edits-about")).to_contain_text("estimated")
        tab.get_by_label("The selection's name").fill("<b>couch</b>")
        press(tab, "Name it")
        expect(verdict).to_contain_text("Selected: <b>couch</b> (#1)")
        tab.get_by_label("Its true height").fill("1,68")
        press(tab, "Set the scale")
        expect(log).to_have_count(2)
        assert scene.scale == pytest.approx(2)

        press(tab, "Move")
        before, foot = scene.thing(1).center, (8.45, 2.4, 0.03)
        tab.mouse.move(*on_screen(tab, foot))
        tab.mouse.down()
        tab.mouse.move(*on_screen(tab, (7.85, 2.0, 0.03)), steps=3)
        tab.mouse.up()
        expect(log).to_have_count(3)
        assert (scene.thing(1).center - before).tolist() == pytest.approx([-0.6, -0.4, 0], abs=0.03)
        press(tab, "Remove it")
        expect(verdict).to_contain_text("Type what")
        tab.get_by_role("button", name="Undo: remove <b>couch</b> #1").click()
        expect(log).to_have_count(3)

        tab.get_by_text("Inventory").click()
        tab.get_by_label("Filter the inventory").fill(f"#{ID['bed']}")
        expect(tab.locator(".things-list input:visible")).to_have_count(1)
        tab.get_by_label(f"The name of #{ID['bed']}").fill("futon")
        tab.keyboard.press("Enter")
        expect(log).to_have_count(4)
        tab.get_by_label("Filter the inventory").fill("lamp")
        tab.get_by_role("button", name=f"#{ID['floor lamp']} ").first.click()
        press(tab, "Merge with…")
        tab.get_by_role("button", name=f"#{ID['table lamp']} ").first.click()
        expect(tab.locator(".things-list input:visible")).to_have_count(1)
        scene.dismiss(ID["painting"])  # by another program
        expect(log).to_have_count(6)
        press(tab, ".ply")
        names = [
            thing["name"] for thing in json.loads(downloaded(tab, "house.things.json").read_bytes())["things"]
        ]
        assert (
            names[:5] == ["<b>couch</b>", "stove", "dining table", "futon", "floor lamp"]
            and names[5] == "floor"
        )

        press(tab, "Home")
        press(tab, "Walk")
        for key, low, high in (("s", (0, 2), (1, 3)), ("a", (0, 3), (1, 4)), ("w", (3, 3), (4, 4))):
            for _ in range(30):  # through the door, along the far wall, and back to the partition
                tab.keyboard.press(key)
            assert all(a < at < b for a, at, b in zip(low, pose(tab)["eye"], high, strict=False))


def test_clicks_go_from_a_whole_to_its_parts_and_a_read_only_app_saves_nothing(built, monkeypatch):
    with app_on(built, read_only=True) as tab:
        expect(tab.locator(".edits-about")).to_contain_text("read-only")
        expect(tab.get_by_role("button", name="Remove it")).to_be_hidden()
        click_square(tab, "red")
        until(lambda: tab.evaluate("app.state.chosen[0]?.kind") == "thing")
        whole, box = tab.evaluate("app.state.chosen[0].id"), tab.locator(".vp canvas").bounding_box()
        camera = Pose(**pose(tab)).camera(
            torch.tensor(tab.evaluate("app.state.camera.up")), box["width"], box["height"]
        )
        x, y = toy.pixel_of(camera, torch.tensor(toy.SQUARES["red"]) - torch.tensor([0.2, 0.2, 0])).tolist()
        ids = [whole]
        for _ in range(3):
            tab.locator(".vp canvas").click(position={"x": x, "y": y})
            until(lambda: tab.evaluate("app.state.chosen[0]?.id") not in (None, ids[-1]))
            ids.append(tab.evaluate("app.state.chosen[0].id"))
        scene = ls.Scene.open(built)
        assert ids == [
            whole,
            *(scene.query(f"red {part}").instances[0].id for part in ("half", "corner")),
            whole,
        ]

        tab.evaluate("app.edit({action: 'remove'})")
        expect(tab.locator(".edits-note")).to_contain_text("read-only")
        assert not scene.edits and not (built / "edits.json").exists()
        # The toy's scores all round to 1, so these tell the levels apart.
        monkeypatch.setattr(Ranker, "chances", lambda self, *given: 1 - 0.1 * self.tree.levels[given[-1]])
        ask(tab, "a red corner", "score 0.90, subpart")
        tab.get_by_label("Whole").check()
        expect(tab.locator(".vp-verdict")).to_contain_text("score 0.70, whole")
