"""The Evaluate tab."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import gradio as gr
from PIL import Image
from pydantic import Field

from langsplat_st.app.common import Reply, bind, part, served
from langsplat_st.app.hang_ups import require_listener
from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import Checked, SceneRequest
from langsplat_st.evaluation.api import evaluate
from langsplat_st.render.pictures import data_url
from langsplat_st.render.spp import Method
from langsplat_st.support.caches import RecentValues
from langsplat_st.support.errors import InputError
from langsplat_st.support.markdown import table_cells
from langsplat_st.support.run_folders import dated_folder

_SPPS, _MOST_SEEDS = (0, 1, 2, 4, 8, 16), 10  # an SPP of 0 stands for sorted rendering
_RESOLVED_TOO = -1
_NO_LABELS = "This scene has no labels. To evaluate it, start the app with --labels DIR."


class _AboutRun(Checked):
    run: str = Field(max_length=64)  # a random name that the browser gives the run
    strip: int = Field(0, ge=0)


class _NewRun(SceneRequest, _AboutRun):
    methods: tuple[Literal[-1, 0, 1, 2, 4, 8, 16], ...] = Field(min_length=1)
    seeds: int = Field(ge=1, le=_MOST_SEEDS)
    is_earlier: bool = False  # then it is only looked up, and never started


@dataclass
class _Run:
    done: float | None = None
    strips: list[Path] = field(default_factory=list)
    reply: Reply | None = None  # kept for a page that is reloaded


def create(library: Library) -> None:
    runs: RecentValues[str, _Run] = RecentValues(64)

    def about(request: SceneRequest) -> Reply:
        labels = library[request.scene].labels
        count = sum(len(label.queries) for label in labels.values())
        words = (
            f"{count} labelled queries in {len(labels)} views, scored by LERF's protocol. The true boxes are green. "
            "Choose a labelled view above to see its queries. One that you ask is scored and logged at once."
        )
        return {"labelled": bool(labels), "words": words if labels else _NO_LABELS}

    def run(request: _NewRun) -> Reply:
        entry, places, record = (
            library[request.scene],
            library.places,
            runs.get(request.run, lambda _: _Run()),
        )
        if record.reply:
            return record.reply
        if request.is_earlier:
            return {}
        if not (entry.labels and places.labels):
            raise InputError(_NO_LABELS)

        def report(stage: str, done: float, detail: str) -> None:
            require_listener()
            record.done = done

        with dated_folder(places.runs) as folder:
            spp = [n or None for n in _SPPS if n in request.methods]
            scores = evaluate(
                entry.scene,
                places.labels,
                spp=spp,
                resolve=_RESOLVED_TOO in request.methods,
                seeds=request.seeds,
                output=folder,
                progress=report,
            )
        record.strips = sorted(
            folder.glob("pictures/*/*.png"), key=lambda path: int(path.name.partition("-")[0])
        )
        record.reply = {
            "words": f"The results are {folder.name}, in the server's folder of runs.",
            "table": table_cells(scores.table),
            "plot": data_url(Image.open(folder / "accuracy_against_time.png")),
            "queries": [f"{text} ({view})" for view, label in entry.labels.items() for text in label.queries],
        }
        return record.reply

    def progress(request: _AboutRun) -> Reply:
        done = runs.get(request.run, lambda _: _Run()).done
        return {"words": "Waiting for its turn…" if done is None else f"Evaluating: {done:.0%}"}

    def strip(request: _AboutRun) -> Reply:
        strips = runs.get(request.run, lambda _: _Run()).strips
        if request.strip >= len(strips):
            raise InputError("The server no longer has this run's pictures. Run it again.")
        return {"picture": data_url(Image.open(strips[request.strip]), 92)}

    with gr.Row(equal_height=True):
        methods = [*((str(Method(n or None)), n) for n in _SPPS), ("Resolved too", _RESOLVED_TOO)]
        bind(
            "methods",
            gr.CheckboxGroup(
                methods, value=[0, 1, 4, _RESOLVED_TOO], label="Methods", scale=3, min_width=300
            ),
        )
        bind("seeds", gr.Slider(1, _MOST_SEEDS, value=2, step=1, precision=0, label="Seeds", scale=2))
    part("evaluate", [served(about), served(run, threading.Semaphore(1)), served(progress), served(strip)])
