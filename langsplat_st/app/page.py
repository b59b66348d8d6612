"""The page: a text box and a few choices beside the heatmap."""

import html
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr
from PIL import Image

from langsplat_st import pictures
from langsplat_st.errors import InputError, LangSplatError
from langsplat_st.language.queries import MAX_QUERY_LENGTH
from langsplat_st.raster import checks
from langsplat_st.scene import Scene

BEST_VIEW = ""
SORTED, STOCHASTIC = "sorted", "stochastic"
MAX_SPP = 256
_PICTURE_SIDE = 1280


@contextmanager
def _shown_on_page() -> Iterator[None]:
    try:
        yield
    except LangSplatError as error:
        # Gradio shows a message as HTML, and it may quote what the user typed.
        raise gr.Error(html.escape(str(error), quote=False), print_exception=False) from error


def _view_choices(scene: Scene) -> list[tuple[str, str]]:
    return [("Best for the query", BEST_VIEW), *((name, name) for name in scene.cameras)]


class _Handlers:
    """What the controls do. Their values come from the browser, so they are checked here."""

    def __init__(self, scenes: dict[str, Scene]) -> None:
        self._scenes = scenes

    def ask(
        self, text: str, view: str, rendering: str, spp: int, scene: str
    ) -> tuple[Image.Image, str, dict[str, Any]]:
        """Finds the text. Returns the heatmap over the picture, a sentence, and the answer as JSON."""
        with _shown_on_page():
            chosen, samples = self._chosen(scene, rendering, spp)
            start = time.perf_counter()
            answer = chosen.query(text or "", view or None, samples, size=_PICTURE_SIDE)
            answered = time.perf_counter()
            where = answer.view
            color = chosen.color(where.camera, samples).cpu()
            drawn = time.perf_counter()
        answering, drawing = 1000 * (answered - start), 1000 * (drawn - answered)
        times = f"Answered in {answering:.0f} ms; picture drawn in {drawing:.0f} ms"
        picture = pictures.heat_over(color, chosen.field.contrast(where.heatmap).cpu(), where.heatmap_peak)
        return (
            picture,
            f"{answer.summary()}\n{times} ({chosen.renderer.describe(samples)}).",
            answer.as_json(),
        )

    def refresh(
        self, text: str, view: str, rendering: str, spp: int, scene: str
    ) -> tuple[Image.Image, str, Any]:
        """`ask`, or just the picture while nothing is typed."""
        if text and text.strip():
            return self.ask(text, view, rendering, spp, scene)
        with _shown_on_page():
            chosen, samples = self._chosen(scene, rendering, spp)
            name = chosen.find_view(view or chosen.first_view)
            start = time.perf_counter()
            color = chosen.color(chosen.cameras[name].reduced(_PICTURE_SIDE), samples).cpu()
        took = f"{1000 * (time.perf_counter() - start):.0f} ms ({chosen.renderer.describe(samples)})"
        return pictures.as_image(color), f"View {name}, drawn in {took}.", None

    def views_of(self, scene: str) -> gr.Dropdown:
        return gr.Dropdown(choices=_view_choices(self._scenes[scene]), value=BEST_VIEW)

    def _chosen(self, scene: str, rendering: str, spp: int) -> tuple[Scene, int | None]:
        if scene not in self._scenes:
            raise InputError(f"There is no scene {scene!r}.")
        return self._scenes[scene], None if rendering == SORTED else checks.integer("spp", spp, 1, MAX_SPP)


def create_page(scenes: dict[str, Scene]) -> gr.Blocks:
    handlers, first = _Handlers(scenes), next(iter(scenes))
    with gr.Blocks(title="langsplat_st", analytics_enabled=False, delete_cache=(300, 300)) as page:
        gr.Markdown("# Ask the scene")
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                text = gr.Textbox(
                    label="What are you looking for?",
                    placeholder="A few words, then Enter",
                    max_length=MAX_QUERY_LENGTH,
                    max_lines=1,
                    autofocus=True,
                    submit_btn="Find",
                )
                scene = gr.Dropdown(list(scenes), value=first, label="Scene", visible=len(scenes) > 1)
                # Any value is let through, so that API callers can name the views of every scene.
                view = gr.Dropdown(
                    _view_choices(scenes[first]), value=BEST_VIEW, label="View", allow_custom_value=True
                )
                rendering = gr.Radio(
                    [("Sorted", SORTED), ("Stochastic", STOCHASTIC)], value=SORTED, label="Rendering"
                )
                spp = gr.Slider(
                    1,
                    MAX_SPP,
                    value=1,
                    step=1,
                    precision=0,
                    label="Samples per pixel (SPP)",
                    interactive=False,
                )
                result = gr.Textbox(label="Result", lines=3, interactive=False)
            with gr.Column(scale=3, min_width=300):
                picture = gr.Image(
                    show_label=False, format="png", interactive=False, buttons=["download", "fullscreen"]
                )
                gr.Markdown(
                    "Red is the best match in the scene, and blue a weak one. The ring marks the peak."
                )
        inputs, outputs = [text, view, rendering, spp, scene], [picture, result, gr.JSON(visible=False)]

        drawing: dict[str, Any] = {
            "inputs": inputs,
            "outputs": outputs,
            "show_progress": "minimal",
            "concurrency_id": "draw",
        }
        private: dict[str, Any] = {"api_visibility": "private"}
        text.submit(handlers.ask, api_name="query", **drawing)
        changes = [page.load, view.change, rendering.change, spp.change]
        gr.on(changes, handlers.refresh, trigger_mode="always_last", **drawing, **private)
        rendering.change(
            lambda choice: gr.Slider(interactive=choice == STOCHASTIC),
            rendering,
            spp,
            show_progress="hidden",
            **private,
        )
        scene.change(handlers.views_of, scene, view, **private).then(handlers.refresh, **drawing, **private)
    return page
