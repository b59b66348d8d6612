"""The page never shows something that belongs to an earlier scene, question or setting."""

import pytest
from playwright.sync_api import expect

from langsplat_st.app import evaluate
from langsplat_st.scene import Scene
from tests import toy
from tests.app.steps import ask, choose, click_square, cut_out, drag, go_to, pose, press, upload
from tests.browser import until

# The least contrast, as WCAG defines it, between a visible text and the background behind it.
CONTRAST = """(nodes) => {
    const light = (color) => color.match(/[\\d.]+/g).slice(0, 3).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = (node) => ((color) => (color.endsWith(", 0)") ? behind(node.parentElement) : color))(
        getComputedStyle(node).backgroundColor);
    const ratios = nodes.map((node) => light(getComputedStyle(node).color) / light(behind(node)));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def test_downloads_go_with_the_answer_that_they_are_of(tab):
    for change in (
        lambda: click_square(tab, "red"),
        lambda: tab.get_by_label("Whole").check(),
        lambda: tab.get_by_label("number input for Threshold").fill("0.3"),
        lambda: choose(tab, "Scene", "scene (2)"),
    ):
        ask(tab, "blue", "Found “blue”")
        press(tab, "Cut it out")
        expect(tab.locator("a[download]")).to_have_count(2)
        change()
        expect(tab.locator("a[download]")).to_have_count(0)


def test_the_cut_out_is_what_is_boxed(tab, monkeypatch):
    def both(scene, text, view=None):
        finding, other = find(scene, "red"), find(scene, "green")
        instances = type(finding).instances(finding) + other.instances()
        monkeypatch.setattr(finding, "instances", lambda *_: instances)
        return finding

    find = Scene.find
    monkeypatch.setattr(Scene, "find", both)
    ask(tab, "two squares", "Found")
    for button, squares in (("#2", ["green"]), ("All", ["red", "green"])):
        tab.get_by_role("button", name=button).click()
        expect(tab.locator("a[download]")).to_have_count(0)
        expect(tab.locator(".vp canvas")).to_have_attribute("data-boxes", str(len(squares)))
        assert list(cut_out(tab, "two_squares.ply")) == squares


def test_only_the_visitor_moves_the_camera(tab):
    ask(tab, "red", "Found")
    tab.locator(".vp-instances button").click()
    on_red = pose(tab)
    tab.get_by_label("What are you looking for?").focus()
    for _ in range(4):
        tab.keyboard.press("Tab")
    expect(tab.get_by_label("View", exact=True)).to_be_focused()
    tab.keyboard.press("Tab")
    go_to(tab, "Compare")
    ask(tab, "blue", "Found “blue”")  # which is out of view
    tab.get_by_label("number input for Samples per pixel (SPP)").fill("4")
    expect(tab.locator("#comparison")).to_contain_text("4 SPP")
    assert pose(tab) == on_red
    go_to(tab, "Explore")
    ask(tab, "blue")
    until(lambda: pose(tab) != on_red)


@pytest.mark.parametrize("later", ["ask", "switch"])
def test_a_slow_click_loses_to_a_later_action(tab, held, later):
    go_on = held(Scene, "gaussian_at")
    click_square(tab, "red")
    until(lambda: go_on.waiting)
    ask(tab, "blue") if later == "ask" else choose(tab, "Scene", "scene (2)")
    words = "Found “blue”" if later == "ask" else "Type what"
    expect(tab.locator(".vp-verdict")).to_contain_text(words)
    with tab.expect_response(lambda response: '"click"' in (response.request.post_data or "")):
        go_on.set()
    tab.wait_for_timeout(100)
    assert words in tab.locator(".vp-verdict").text_content()


def test_a_run_does_not_show_in_another_scene(tab, held):
    go_on = held(evaluate, "evaluate")
    go_to(tab, "Evaluate")
    press(tab, "Run the evaluation")
    until(lambda: go_on.waiting)
    choose(tab, "Scene", "scene (2)")
    with tab.expect_response(lambda response: '"methods"' in (response.request.post_data or "")):
        go_on.set()
    tab.wait_for_timeout(100)
    assert not tab.locator("#evaluation").is_visible() and not tab.locator(".evaluate-status").text_content()


def test_a_problem_is_said_plainly_and_goes_with_its_cause(tab):
    for name, label in (
        ("Compare", "Samples per pixel (SPP)"),
        ("Evaluate", "Seeds"),
        ("Explore", "Threshold"),
    ):
        go_to(tab, name)
        tab.get_by_label(f"number input for {label}").fill("")
        expect(tab.get_by_text(f"{label} needs a")).to_be_visible()
        tab.get_by_label(f"number input for {label}").fill("0.4" if name == "Explore" else "3")
        expect(tab.get_by_text(f"{label} needs a")).to_have_count(0)

    tab.context.set_offline(True)
    drag(tab)
    expect(tab.get_by_text("The server does not answer")).to_be_visible()
    tab.context.set_offline(False)
    expect(tab.get_by_text("The server does not answer")).to_have_count(0)
    expect(tab.get_by_text("Error")).to_have_count(0)

    for theme in ("light", "dark"):
        tab.evaluate("(dark) => document.body.classList.toggle('dark', dark)", theme == "dark")
        help_texts = tab.get_by_text("Lower takes in more").or_(tab.locator(".vp-hint, #title em"))
        until(lambda: help_texts.evaluate_all(CONTRAST) > 4.5)  # noqa: B023


def test_another_visitors_scene_is_listed_once_it_is_built(tab, served, capture, held):
    go_on = held(toy.FakeSegmenter, "segment")
    go_to(tab, "Scenes")
    upload(tab, "theirs.ply", (capture / "splats.ply").read_bytes())
    press(tab, "Build")
    until(lambda: tab.wait_for_timeout(10) or go_on.waiting)
    tab.evaluate("localStorage.clear()")
    tab.reload()
    expect(tab.locator(".vp-rate")).to_contain_text("samples")
    go_on.set()
    expect(tab.locator("#bar-scene option")).to_have_text(["scene", "scene (2)", "theirs"])
    expect(tab.get_by_label("Scene", exact=True)).to_have_value("scene")
