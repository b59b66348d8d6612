"""The Scenes tab."""

import threading
from pathlib import Path

import gradio as gr
from pydantic import Field

from langsplat_st.app.common import Reply, part, served, tell
from langsplat_st.app.library import Library
from langsplat_st.app.uploads import MAX_BYTES, PRESETS, Uploads
from langsplat_st.app.view_requests import Checked, SceneRequest
from langsplat_st.formats.splat_files import SUFFIXES
from langsplat_st.render import pictures
from langsplat_st.views.up import describe

_SHOWN_VIEWS = 9


class _Owner(Checked):
    owner: str = Field(max_length=64)


def create(library: Library) -> None:
    uploads = Uploads(library)

    def preview(request: SceneRequest) -> Reply:
        scene = library[request.scene].scene
        coverage, views = scene.origin.coverage, scene.origin.views or list(scene.cameras)
        words = f"{request.scene}: {len(scene.splats):,} Gaussians, described from {len(views)} views"
        words += "." if coverage is None else f", which see {coverage:.0%} of it. Up is {describe(scene.up)}."
        shown = {
            v: pictures.as_image(scene.color(scene.cameras[v].reduced(320))) for v in views[:_SHOWN_VIEWS]
        }
        return {"words": words, "picture": pictures.data_url(pictures.contact_sheet(shown), 88)}

    def status(request: _Owner) -> Reply:
        return uploads.status(request.owner)

    def cancel(request: _Owner) -> Reply:
        uploads.cancel(request.owner)
        return {}

    def start(path: str | None, chosen: str, axis: str | None, owner: str) -> None:
        uploads.start(str(owner)[:64], Path(path) if path else None, chosen, axis or "")

    with gr.Row():
        with gr.Column(scale=3, min_width=300):
            part("scenes", [served(preview, threading.Semaphore(2))])
        with gr.Column(scale=2, min_width=300):
            file = gr.File(
                label=f"A splat file ({', '.join(SUFFIXES)}), up to {MAX_BYTES // 2**30} GB", height=170
            )
            presets = [(name.title(), name) for name in PRESETS]
            preset = gr.Radio(presets, value="default", label="Preset", info="Minutes on a laptop")
            up = gr.Textbox(
                label="Up", placeholder="Found by itself; or +z, -y and so on", max_length=100, max_lines=1
            )
            buttons = part("building", [served(status), served(cancel)])

    tell(file.change, "app.set({upload: app.state.upload + 1})")
    # This goes through Gradio, which checks that the file is one that was uploaded.
    buttons.click(
        start,
        [file, preset, up, gr.Textbox(visible=False)],
        js="(file, preset, up) => [file, preset, up, window.buildOwner]",
        api_visibility="private",
        show_progress="hidden",
    )
