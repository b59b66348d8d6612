"""The app on the toy scene, twice over, with labels; and a browser on it."""

import threading
from types import SimpleNamespace

import pytest
import torch
from playwright.sync_api import expect

from langsplat_st.app.library import Library, Places
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, start
from tests import browser, toy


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
    with browser.opened(served.url, served.url) as page:
        expect(page.locator(".vp-rate")).to_contain_text("samples")
        yield page


@pytest.fixture
def held(monkeypatch):
    """Makes a function wait until the returned event is set. It calls `meanwhile` with its arguments as it waits."""
    go_on = threading.Event()
    go_on.waiting = False

    def hold(owner, name, meanwhile=lambda *_, **__: None):
        function = getattr(owner, name)

        def slow(*arguments, **options):
            while not go_on.wait(0.05):
                go_on.waiting = True
                meanwhile(*arguments, **options)
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, slow)
        return go_on

    yield hold
    go_on.set()
