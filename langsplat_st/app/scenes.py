"""The Scenes tab."""

from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from langsplat_st.app.common import PICTURE, PRIVATE, QUIET, Bar, shown_on_page, views_of
from langsplat_st.app.library import Library
from langsplat_st.app.uploads import MAX_BYTES, PRESETS, Cancelled, Uploads
from langsplat_st.formats.splat_files import SUFFIXES
from langsplat_st.render import pictures
from langsplat_st.support.errors import InputError
from langsplat_st.support.markdown import literal
from langsplat_st.views.up import describe

_SHOWN_VIEWS = 9


def create(page: gr.Blocks, tab: gr.Tab, library: Library, bar: Bar) -> None:
    uploads = Uploads(library)
    with gr.Row():
        with gr.Column(scale=3, min_width=300):
            choice = gr.Radio(library.names, value=library.names[0], label="Open a scene")
            about = gr.Markdown()
            sheet = gr.Image(show_label=False, **PICTURE)
        with gr.Column(scale=2, min_width=300):
            file = gr.File(
                label=f"A splat file ({', '.join(SUFFIXES)}), up to {MAX_BYTES // 2**30} GB", height=170
            )
            preset = gr.Radio(
                [(name.title(), name) for name in PRESETS],
                value="default",
                label="Preset",
                info="Minutes on a laptop",
            )
            up = gr.Textbox(
                label="Up", placeholder="Found by itself; or +z, -y and so on", max_length=100, max_lines=1
            )
            with gr.Row():
                start, cancel = gr.Button("Build", variant="primary"), gr.Button("Cancel", interactive=False)
            status = gr.Markdown(
                "Everyone who can open this page will see the scene.", min_height=60, elem_id="building"
            )

    def listed(scene: str) -> Any:
        with shown_on_page():
            library[scene]
        return gr.Dropdown(choices=library.names, value=scene), gr.Radio(choices=library.names, value=scene)

    def switched(scene: str) -> Any:
        with shown_on_page():
            return gr.Dropdown(**views_of(library, scene)), listed(scene)[1]

    def described(name: str) -> tuple[str, Image.Image]:
        with shown_on_page():
            scene = library[name].scene
        origin, views = scene.origin, scene.origin.views or list(scene.cameras)
        words = f"**{literal(name)}**: {len(scene.splats):,} Gaussians, described from {len(views)} views"
        words += (
            "."
            if origin.coverage is None
            else f", which see {origin.coverage:.0%} of it. Up is {describe(scene.up)}."
        )
        shown = {
            view: pictures.as_image(scene.color(scene.cameras[view].reduced(320)))
            for view in views[:_SHOWN_VIEWS]
        }
        return words, pictures.contact_sheet(shown)

    def built(
        path: str | None,
        chosen: str,
        axis: str,
        request: gr.Request,
        progress: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> Any:
        def report(stage: str, done: float, detail: str) -> None:
            progress(done, f"{stage}, {detail}" if detail else stage)

        with shown_on_page():
            if not path:
                raise InputError("Upload a splat file first.")
            try:
                report("Reading", 0, "")
                name = uploads.build(str(request.session_hash), Path(path), chosen, axis or "", report)
            except Cancelled as stopped:
                return str(stopped), gr.skip(), gr.skip()
        return f"Built **{literal(name)}**. It is open in Explore.", *listed(name)

    def cancelled(request: gr.Request) -> None:
        uploads.cancel(str(request.session_hash))

    def buttons(building: bool) -> Any:
        return lambda: (gr.Button(interactive=not building), gr.Button(interactive=building))

    gr.on([page.load, tab.select], listed, bar.scene, [bar.scene, choice], **QUIET)
    choice.input(None, choice, bar.scene, js="(name) => name")
    bar.scene.change(switched, bar.scene, [bar.view, choice], **QUIET)
    gr.on(
        [tab.select, choice.change], described, bar.scene, [about, sheet], trigger_mode="always_last", **QUIET
    )
    (
        start.click(buttons(True), None, [start, cancel], **QUIET)
        .then(
            built,
            [file, preset, up],
            [status, bar.scene, choice],
            show_progress_on=status,
            concurrency_limit=4,
            **PRIVATE,
        )
        .then(buttons(False), None, [start, cancel], **QUIET)
    )
    cancel.click(cancelled, **QUIET)
