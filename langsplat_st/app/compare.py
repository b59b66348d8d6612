"""The Compare tab."""

from typing import Any

import gradio as gr
from PIL import Image

from langsplat_st.app.common import PICTURE, PRIVATE, Bar, shown_on_page
from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import MAX_SPP, ViewRequest
from langsplat_st.evaluation.comparison import Comparison, Show, Side, compare
from langsplat_st.raster import checks
from langsplat_st.render import pictures
from langsplat_st.support.markdown import literal, markdown_table

_GAIN = 2  # amplifies the difference image, which would otherwise be too faint to see

# Runs in the browser before each comparison. It waits for the viewport to load any new scene or view, and sends null in
# place of the request while another tab is open.
_SCRIPT = """async (_, show, spp) => {
    await new Promise((resolve) => setTimeout(resolve, 50));
    const open = document.getElementById("compare")?.offsetWidth;
    return [open ? await window.viewport.settled() : null, show, spp];
}"""


def create(tab: gr.Tab, library: Library, bar: Bar) -> None:
    with gr.Row(elem_id="compare"):
        show = gr.Radio(
            [("Colour", "color"), ("Features", "features"), ("Relevancy", "relevancy")],
            value="color",
            label="Show",
            min_width=300,
        )
        spp = gr.Slider(1, MAX_SPP, value=1, step=1, precision=0, label="Samples per pixel (SPP)")
    with gr.Row():
        labels = ("Sorted", "Stochastic", f"Difference, times {_GAIN}")
        images = [gr.Image(label=label, min_width=280, **PICTURE) for label in labels]
    figures = gr.Markdown(elem_id="comparison", elem_classes="scrolls")

    def compared(data: Any, what: Show, samples: int) -> Any:
        if data is None:
            return gr.skip()
        with shown_on_page():
            request, samples = ViewRequest.sent(data), checks.integer("spp", samples, 1, MAX_SPP)
            scene, text = library[request.selection.scene].scene, request.selection.text.strip()
            if what == "relevancy" and not text:
                return None, None, None, "Type a query above, to see its relevancy."
            camera = request.camera(scene)
            result = compare(scene, camera, what, samples, text)
            found = not text or scene.find(text).found
            under = scene.color(camera).cpu() if what == "relevancy" else None

        def picture(side: Side) -> Image.Image:
            if under is None or side.heat is None or side.peak is None:
                return pictures.ringed(pictures.as_image(side.values), side.peak if found else None)
            return pictures.answer_over(under, side.heat, side.peak, found)

        difference = pictures.as_image(pictures.colored("magma", _GAIN * result.difference))
        methods = [literal(scene.renderer.describe(n)) for n in (None, samples)]
        return picture(result.exact), picture(result.sampled), difference, _figures(result, methods, found)

    gr.on(
        [tab.select, show.change, spp.change, bar.text.submit, bar.view.input, bar.scene.change],
        compared,
        [gr.JSON(visible=False), show, spp],
        [*images, figures],
        js=_SCRIPT,
        trigger_mode="always_last",
        show_progress="minimal",
        **PRIVATE,
    )


def _figures(result: Comparison, methods: list[str], found: bool) -> str:
    peaks = "Type a query to compare them"
    if result.peaks_apart is not None:
        peaks = f"{'Agree: on one thing' if result.peaks_agree else 'Differ'}, {result.peaks_apart:.0f} pixels apart"
        peaks += "" if found else " (not found, so both are guesses)"
    cells = [
        *(f"{side.milliseconds:.0f} ms" for side in (result.exact, result.sampled)),
        f"{result.psnr:.1f} dB",
        peaks,
    ]
    header = [methods[0].replace("sorted", "Sorted", 1), methods[1], "PSNR", "Peaks"]
    return markdown_table(header, [cells]) + "\nThe camera is the one in Explore."
