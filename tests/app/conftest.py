"""The app on the toy scene, twice over, with labels; and a browser on it."""

import shutil
from types import SimpleNamespace
from urllib.parse import urlparse

import pytest
import torch
from playwright.sync_api import expect, sync_playwright

from langsplat_st.app.library import Library, Places
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, start
from tests import toy

expect.set_options(timeout=30_000)


@pytest.fixture
def served(built, tmp_path, monkeypatch):
    for name, value in {
        "SERVER_NAME": "127.0.0.2",
        "ANALYTICS_ENABLED": "True",
        "TEMP_DIR": str(tmp_path / "cache"),
    }.items():
        monkeypatch.setenv(f"GRADIO_{name}", value)
    places = Places(toy.write_labels(tmp_path / "labels", "view_1"), tmp_path / "runs", tmp_path / "uploads")
    library = Library([built, built], torch.device("cpu"), places=places)
    page = create_page(library)
    yield SimpleNamespace(
        page=page, url=start(page, Address(), browser=False), library=library, places=places
    )
    page.close()


@pytest.fixture
def tab(served):
    """Fails if the page throws, or asks any other host for anything."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opened, slips = browser.new_page(viewport={"width": 1280, "height": 900}), []

        def elsewhere(route):
            slips.append(route.request.url)
            route.abort()

        opened.route(lambda url: urlparse(url).netloc != urlparse(served.url).netloc, elsewhere)
        opened.on("pageerror", lambda error: slips.append(error))
        opened.goto(served.url)
        expect(opened.locator(".vp-rate")).to_contain_text("samples")
        yield opened
        assert not slips
