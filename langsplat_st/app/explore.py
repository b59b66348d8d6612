"""The Explore tab: the viewport, how it shows the answer, and the cut-out."""

import tempfile
from pathlib import Path
from typing import Any

import gradio as gr

from langsplat_st.app.common import PRIVATE, Bar, shown_on_page, static, tell_viewport
from langsplat_st.app.library import Library
from langsplat_st.app.view_requests import ViewRequest
from langsplat_st.app.viewport import Viewport
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.formats.splat_files import save_splats
from langsplat_st.scene.finding import THRESHOLD
from langsplat_st.support.errors import InputError


def create(page: gr.Blocks, library: Library, bar: Bar) -> None:
    with gr.Row():
        with gr.Column(scale=2, min_width=300):
            gr.HTML(
                html_template=static("viewport.html"),
                js_on_load=static("orbit.js") + static("viewport.js"),
                server_functions=Viewport(library).server_functions(),
                elem_id="viewport",
            )
        with gr.Column(scale=1, min_width=330, elem_id="showing"):
            mode = gr.Radio(
                [(name.title(), name) for name in ("highlight", "isolate", "hide")],
                value="highlight",
                label="The answer",
            )
            level = gr.Radio([("Best", 0), ("Whole", 3), ("Part", 2), ("Subpart", 1)], value=0, label="Level")
            threshold = gr.Slider(
                0.05, 0.95, THRESHOLD, step=0.05, label="Threshold", info="Lower takes in more"
            )
            depth = gr.Radio(
                [("Centre", "center"), ("Plane", "plane"), ("Volume", "volume")],
                value="center",
                label="Depth",
                info="The last two do not pop, but are slower",
            )
            cut = gr.Button("Cut it out", variant="primary")
            files = gr.File(
                label="The answer, and the scene without it",
                file_count="multiple",
                interactive=False,
                visible=False,
            )

    def cut_out(data: Any) -> gr.File:
        with shown_on_page(), tempfile.TemporaryDirectory() as folder:
            selection = ViewRequest.sent(data).selection
            scene = library[selection.scene].scene
            if not (chosen := selection.chosen(scene)):
                raise InputError("Find or click something first.")
            name = (selection.clicked is None and file_safe(selection.text)) or "selection"
            paths = [Path(folder, f"{name}.ply"), Path(folder, f"without_{name}.ply")]
            for splats, path in zip(scene.split(map(scene.second_look, chosen)), paths, strict=True):
                save_splats(splats, path)
            return gr.File([str(files.move_resource_to_block_cache(path)) for path in paths], visible=True)

    tell_viewport(page.load, scene=bar.scene)
    tell_viewport(bar.scene.change, scene=bar.scene)
    tell_viewport(bar.view.input, view=bar.view)
    tell_viewport(bar.text.submit, text=bar.text)
    tell_viewport(mode.change, mode=mode)
    tell_viewport(level.change, level=level)
    tell_viewport(threshold.change, threshold=threshold)
    tell_viewport(depth.change, depth=depth)
    cut.click(
        cut_out, gr.JSON(visible=False), files, js="async () => [await window.viewport.settled()]", **PRIVATE
    )
    bar.text.submit(lambda: gr.File(None, visible=False), None, files, show_progress="hidden", **PRIVATE)
