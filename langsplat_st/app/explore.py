"""The Explore tab: the viewport, how it shows the answer, the downloads and the inventory."""

import gradio as gr

from langsplat_st.app import downloads, edits, things
from langsplat_st.app.common import bind
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.viewport import Viewport
from langsplat_st.asking.finding import THRESHOLD


def create(library: Library, selections: Selections) -> None:
    with gr.Row():
        with gr.Column(scale=2, min_width=300):
            Viewport(library, selections).create()
            with gr.Row(elem_id="showing"):
                levels = [("Best", 0), ("Whole", 3), ("Part", 2), ("Subpart", 1)]
                bind("level", gr.Radio(levels, value=0, label="Level", min_width=330))
                depths = [("Centre", "center"), ("Plane", "plane"), ("Volume", "volume")]
                about = "The last two do not pop, but are slower"
                bind("depth", gr.Radio(depths, value="center", label="Depth", info=about, min_width=300))
        with gr.Column(scale=1, min_width=330, elem_id="changing"):
            edits.create(library, selections)
            downloads.create(library, selections)
            modes = [(name.title(), name) for name in ("highlight", "isolate", "hide")]
            bind("mode", gr.Radio(modes, value="highlight", label="The answer"))
            bind(
                "threshold",
                gr.Slider(0.05, 0.95, THRESHOLD, step=0.05, label="Threshold", info="Lower takes in more"),
            )
    things.create(library)
