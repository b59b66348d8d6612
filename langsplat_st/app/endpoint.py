"""The API's `/query`."""

import html
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr
from PIL import Image

from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import MAX_SIDE, MAX_SPP
from langsplat_st.evaluation import asked
from langsplat_st.raster import checks
from langsplat_st.render import pictures
from langsplat_st.render.spp import Method
from langsplat_st.support.errors import LangSplatError

_AT_ONCE = 4


@contextmanager
def _reported() -> Iterator[None]:
    """Turns a `LangSplatError` into Gradio's error."""
    try:
        yield
    except LangSplatError as error:
        # Gradio shows a message as HTML, and it may quote what the user typed.
        raise gr.Error(html.escape(str(error), quote=False), print_exception=False) from error


def create(library: Library) -> None:
    def query(
        text: str, view: str, rendering: str, spp: int, scene: str
    ) -> tuple[Image.Image, str, dict[str, Any]]:
        """Finds the text. Returns the heatmap over the picture, a sentence, and the answer as JSON."""
        with _reported():
            entry = library[scene]
            chosen, samples = (
                entry.scene.frozen(),
                None if rendering == "sorted" else checks.integer("spp", spp, 1, MAX_SPP),
            )
            start, resolve = time.perf_counter(), rendering == "resolved"
            answer = chosen.query(
                text or "", view[:1000] if view else None, samples, size=MAX_SIDE, resolve=resolve
            )
            where, result = answer.view, answer.as_json()
            method = chosen.renderer.describe(samples, resolve)
            took = f"Answered in {1000 * (time.perf_counter() - start):.0f} ms ({method})."
            label = entry.labels.get(where.name) if view else None
            if label and (labelled := asked.labelled_query(label, text)):
                built = chosen.as_built  # edits must not flatter a score
                plain = (
                    built.query(text, where.name, samples, size=MAX_SIDE, resolve=resolve)
                    if chosen.edits
                    else answer
                )
                scored = asked.score_answer(
                    built, scene, label, labelled, plain, Method(samples, resolve), library.places.runs
                )
                result["hit"], took = (
                    scored.trial.found.hit,
                    " ".join(filter(None, [took, scored.why_unlogged])),
                )
        color, heat = (
            chosen.color(where.camera, samples, resolve=resolve).cpu(),
            answer.finding.contrast(where.heatmap).cpu(),
        )
        return (
            pictures.answer_over(color, heat, where.ring, answer.found),
            f"{answer.summary()}\n{took}",
            result,
        )

    with gr.Group(visible=False):
        inputs = [
            gr.Textbox(label="What to look for"),
            gr.Textbox("", label="A view's name; by default, the best"),
            gr.Radio(["sorted", "stochastic", "resolved"], value="sorted", label="Rendering"),
            gr.Slider(1, MAX_SPP, value=1, step=1, precision=0, label="Samples per pixel"),
            gr.Textbox(library.names[0], label="The scene's name"),
        ]
        outputs = [
            gr.Image(format="png", label="Heatmap"),
            gr.Textbox(label="Sentence"),
            gr.JSON(label="Answer"),
        ]
        gr.Button().click(query, inputs, outputs, api_name="query", concurrency_limit=_AT_ONCE)
