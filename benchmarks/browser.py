"""Measures a running app in Chromium: the frame rate of an orbit with a heatmap, and the wait for a new query.

python -m benchmarks.browser URL TEXT...
"""

import math
import shutil
import statistics
import sys
import time

from playwright.sync_api import sync_playwright

ORBIT_SECONDS = 8

# Times the wait from the Enter key until the canvas shows a frame for the typed text.
WAIT = """() => {
    const canvas = document.querySelector(".vp canvas");
    window.waited = new Promise((resolve) => addEventListener("keydown", (event) => {
        const start = performance.now();
        new MutationObserver(() => canvas.dataset.text === event.target.value && resolve(performance.now() - start))
            .observe(canvas, {attributes: true});
    }, {once: true, capture: true}));
}"""


def main() -> None:
    url, *texts = sys.argv[1:]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(url)
        canvas, waits = tab.locator(".vp canvas"), []
        for text in texts:
            tab.wait_for_timeout(3000)
            tab.get_by_label("What are you looking for?").fill(text)
            tab.evaluate(WAIT)
            tab.keyboard.press("Enter")
            waits.append(tab.evaluate("window.waited"))
        print(f"A new query shows in {statistics.median(waits):.0f} ms; the slowest in {max(waits):.0f}.")

        tab.wait_for_timeout(3000)
        canvas.hover()
        box = canvas.bounding_box()
        assert box is not None
        tab.mouse.down()
        start, before = time.perf_counter(), int(canvas.get_attribute("data-frames") or 0)
        while (elapsed := time.perf_counter() - start) < ORBIT_SECONDS:
            tab.mouse.move(
                box["x"] + box["width"] * (0.5 + 0.2 * math.sin(elapsed)), box["y"] + box["height"] / 2
            )
        frames = int(canvas.get_attribute("data-frames") or 0) - before
        size = "x".join(str(canvas.get_attribute(side)) for side in ("width", "height"))
        print(f"Orbiting with a heatmap: {frames / elapsed:.1f} frames a second at {size}.")


if __name__ == "__main__":
    main()
