"""The Evaluate tab."""

from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from langsplat_st.app.common import PICTURE, PRIVATE, QUIET, Bar, shown_on_page
from langsplat_st.app.library import Library
from langsplat_st.evaluation import asked
from langsplat_st.evaluation.api import evaluate
from langsplat_st.raster import checks
from langsplat_st.support.errors import InputError
from langsplat_st.support.markdown import literal, method_name
from langsplat_st.support.run_folders import dated_folder

_SPPS, _MOST_SEEDS = (0, 1, 2, 4, 8, 16), 10  # an SPP of 0 stands for sorted rendering
_NO_LABELS = "This scene has no labels. To evaluate it, start the app with `--labels DIR`."


def create(page: gr.Blocks, library: Library, bar: Bar) -> None:
    about = gr.Markdown()
    with gr.Row(equal_height=True):
        spps = gr.CheckboxGroup(
            [(method_name(n or None), n) for n in _SPPS],
            value=[0, 1, 4],
            label="Methods",
            scale=3,
            min_width=300,
        )
        seeds = gr.Slider(1, _MOST_SEEDS, value=2, step=1, precision=0, label="Seeds", scale=2)
    start = gr.Button("Run the evaluation", variant="primary")
    status = gr.Markdown(min_height=40)
    with gr.Column(visible=False) as results:
        with gr.Row():
            with gr.Column(scale=3, min_width=300):
                table = gr.Markdown(elem_id="evaluation", elem_classes="scrolls")
            plot = gr.Image(show_label=False, scale=2, min_width=300, **PICTURE)
        query = gr.Dropdown(label="Open a query", interactive=True)
        strip = gr.Image(show_label=False, elem_id="strip", **PICTURE)
    typed = gr.Image(label="The last typed query", visible=False, height=330, **PICTURE)
    strips = gr.State([])  # stays on the server

    def described(scene: str) -> Any:
        with shown_on_page():
            labels = library[scene].labels
        count = sum(len(label.queries) for label in labels.values())
        words = (
            f"{count} labelled queries in {len(labels)} views, scored by LERF's protocol. The true boxes are green. "
            "With a labelled view chosen above, a typed query that has a label is scored and logged at once."
        )
        return (
            words if labels else _NO_LABELS,
            gr.Button(interactive=bool(labels)),
            gr.Column(visible=False),
            "",
        )

    def run(scene: str, methods: list[int], repeats: int, progress: gr.Progress = gr.Progress()) -> Any:  # noqa: B008
        with shown_on_page():
            entry, places = library[scene], library.places
            if not (entry.labels and places.labels and methods):
                raise InputError("Choose a method." if entry.labels else _NO_LABELS)
            spp, count = (
                [n or None for n in _SPPS if n in methods],
                checks.integer("seeds", repeats, 1, _MOST_SEEDS),
            )
            with dated_folder(places.runs) as folder:
                scores = evaluate(
                    entry.scene,
                    places.labels,
                    spp=spp,
                    seeds=count,
                    output=folder,
                    progress=lambda stage, done, detail: progress(done, "Evaluating"),
                )
        files = sorted(folder.glob("pictures/*/*.png"), key=lambda path: int(path.name.partition("-")[0]))
        names = [f"{text} ({view})" for view, label in entry.labels.items() for text in label.queries]
        return (
            f"Results as {literal(folder.name)} in the server's folder of runs.",
            gr.Column(visible=True),
            scores.table,
            Image.open(folder / "accuracy_against_time.png"),
            gr.Dropdown(choices=list(zip(names, range(len(files)), strict=True)), value=0),
            Image.open(files[0]),
            files,
        )

    def opened(index: int, files: list[Path]) -> Image.Image:
        with shown_on_page():
            return Image.open(files[checks.integer("query", index, 0, len(files) - 1)])

    def scored(text: str, scene: str, view: str) -> Any:
        with shown_on_page():
            entry = library[scene]
            result = asked.score_if_labelled(
                entry.scene, scene, entry.labels.get(view), text or "", None, library.places.runs
            )
        if result is None:
            return gr.skip()
        gr.Info(
            f"This query has a label in this view: a {'hit' if result[0].found.hit else 'miss'}. It is logged.",
            title="Scored",
        )
        return gr.Image(result[1], visible=True)

    gr.on([page.load, bar.scene.change], described, bar.scene, [about, start, results, status], **QUIET)
    outputs = [status, results, table, plot, query, strip, strips]
    start.click(run, [bar.scene, spps, seeds], outputs, show_progress_on=status, **PRIVATE)
    query.input(opened, [query, strips], strip, **QUIET)
    if library.places.labels:
        bar.text.submit(scored, [bar.text, bar.scene, bar.view], typed, trigger_mode="multiple", **QUIET)
