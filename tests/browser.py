"""A page in Chromium."""

import shutil
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@contextmanager
def opened(url, own, size=(1280, 900), flags=(), script=None):
    """Fails if the page throws, or asks for an address that does not start with `own`. `script` runs first."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=list(flags))
        page, slips = browser.new_page(viewport={"width": size[0], "height": size[1]}), []

        def elsewhere(route):
            slips.append(route.request.url)
            route.abort()

        page.set_default_timeout(20_000)
        page.route(lambda asked: not asked.startswith(own), elsewhere)
        page.on("pageerror", lambda error: slips.append(error))
        if script:
            page.add_init_script(script)
        page.goto(url)
        yield page
        assert not slips


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
