"""The Compare tab."""

import threading

import gradio as gr
from PIL import Image
from pydantic import Field

from langsplat_st.app.common import Reply, bind, part, served
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import MAX_SPP, ViewRequest
from langsplat_st.evaluation.comparison import Comparison, Show, Side, compare
from langsplat_st.render import pictures
from langsplat_st.render.spp import methods_of

_GAIN = 2  # amplifies the difference image, which would otherwise be too faint to see


class _Request(ViewRequest):
    show: Show
    spp: int = Field(ge=1, le=MAX_SPP)


def create(library: Library, selections: Selections) -> None:
    def compared(request: _Request) -> Reply:
        selection, scene = request.selection, library[request.selection.scene].scene.frozen()
        finding = selections.finding(selection)
        if request.show == "relevancy" and finding is None:
            return {"note": "Type a query above, or select something, to see its relevancy."}
        camera, found = (
            request.pose.camera(scene.up, request.width, request.height),
            not finding or finding.found,
        )
        results = compare(
            scene, camera, request.show, request.spp, finding, selection.level or None, selection.depth
        )
        under = scene.color(camera).cpu() if request.show == "relevancy" else None

        def picture(side: Side) -> Image.Image:
            if under is None or side.heat is None:
                return pictures.ringed(pictures.as_image(side.values), side.peak if found else None)
            return pictures.answer_over(under, side.heat, side.peak, found)

        shown = [picture(side) for side in (results[0].exact, *(result.sampled for result in results))]
        shown += [
            pictures.as_image(pictures.colored("magma", _GAIN * result.difference)) for result in results
        ]
        names = [scene.renderer.describe(*method) for method in methods_of([None, request.spp], resolve=True)]
        note = "The camera, the level and the depth are those of Explore."
        if selection.depth == "volume":
            note += " Volume depth cannot be sorted or resolved, so those two pictures have plane depth."
        return {
            "pictures": [pictures.data_url(image) for image in shown],
            "table": [
                ["Method", "Time", "PSNR against sorted", "Peaks"],
                [names[0].replace("sorted", "Sorted"), f"{results[0].exact.milliseconds:.0f} ms", "", ""],
                *([name, *_figures(result, found)] for name, result in zip(names[1:], results, strict=True)),
            ],
            "note": note,
        }

    with gr.Row():
        shows = [("Colour", "color"), ("Features", "features"), ("Relevancy", "relevancy")]
        bind("show", gr.Radio(shows, value="color", label="Show", min_width=300))
        bind("spp", gr.Slider(1, MAX_SPP, value=1, step=1, precision=0, label="Samples per pixel (SPP)"))
    part("compare", [served(compared, threading.Semaphore(1))])  # one at a time, since it is timed


def _figures(result: Comparison, found: bool) -> list[str]:
    peaks = "Type a query to compare them" if result.exact.heat is None else "Nothing that matches is in view"
    if (result.exact.peak is None) != (result.sampled.peak is None):
        peaks = "Differ: only one of them shows a match"
    if result.peaks_apart is not None:
        peaks = f"{'Agree: on one thing' if result.peaks_agree else 'Differ'}, {result.peaks_apart:.0f} pixels apart"
        peaks += "" if found else " (not found, so both are guesses)"
    return [f"{result.sampled.milliseconds:.0f} ms", f"{result.psnr:.1f} dB", peaks]
