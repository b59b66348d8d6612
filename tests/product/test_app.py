"""The app, through its API and in a browser."""

import re
import shutil
from urllib.parse import urlparse

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect, sync_playwright

import langsplat_st as ls
from langsplat_st.app.page import create_page
from langsplat_st.app.server import open_scenes, start
from tests import toy


@pytest.fixture
def served(built, monkeypatch):
    for name, value in {"SERVER_NAME": "127.0.0.2", "ANALYTICS_ENABLED": "True"}.items():
        monkeypatch.setenv(f"GRADIO_{name}", value)
    page = create_page(open_scenes([built, built], "cpu"))
    yield page, start(page, port=None, browser=False)
    page.close()


def test_it_is_private_whatever_the_environment_says(served, built):
    page, url = served
    assert (urlparse(url).hostname, page.share, page.analytics_enabled) == ("127.0.0.1", False, False)
    with pytest.raises(ls.SetupError, match=f"port {page.server_port}"):
        start(create_page(open_scenes([built], "cpu")), page.server_port, browser=False)


def test_the_api_needs_only_the_text(served):
    client = Client(served[1], verbose=False, analytics_enabled=False)
    _, sentence, answer = client.predict("green", api_name="/query")
    toy.assert_on_square(answer["view"]["peak"], toy.cameras()[answer["view"]["name"]], "green")
    assert " ms (sorted" in sentence
    assert "3 SPP" in client.predict("green", "view_1", "stochastic", 3, api_name="/query")[1]
    with pytest.raises(AppError, match="The query is empty"):
        client.predict(" ", api_name="/query")
    with pytest.raises(AppError, match="&lt;b&gt;"):
        client.predict("red", "<b>", api_name="/query")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_typing_a_query_in_a_browser(served):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, hosts = browser.new_page(), set()

        def only_ours(route):
            hosts.add(urlparse(route.request.url).hostname)
            return route.continue_() if route.request.url.startswith(served[1]) else route.abort()

        tab.route("**/*", only_ours)
        tab.goto(served[1])
        result = tab.get_by_label("Result")

        def wait_for(words):
            expect(result).to_have_value(re.compile(words), timeout=30_000)

        wait_for("drawn in")
        tab.get_by_label("What are you looking for?").fill("blue")
        tab.keyboard.press("Enter")
        wait_for(r"best match(.|\n)*sorted")
        tab.get_by_label("Stochastic").check()
        wait_for("1 SPP")
        tab.get_by_label("View", exact=True).click()
        tab.get_by_role("option", name="view_3").click()
        wait_for("view view_3")
        peak = [int(n) for n in re.search(r"\((\d+), (\d+)\)", result.input_value()).groups()]
        toy.assert_on_square(peak, toy.cameras()["view_3"], "blue")
        expect(tab.locator("img[src*='file=']")).to_have_js_property("naturalWidth", 120)
        assert hosts == {"127.0.0.1"}
