"""Puts the page together."""

from functools import partial

import gradio as gr

from langsplat_st.app import bar, compare, endpoint, evaluate, explore, scenes
from langsplat_st.app.common import static, tell
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.render import pictures

_MOST_WAITING = 64
_FILE_SECONDS = 3600  # how long pictures, cut-outs and uploads stay in Gradio's cache


def create_page(library: Library) -> gr.Blocks:
    stops = ", ".join(
        f"rgb({r:.0f} {g:.0f} {b:.0f})" for r, g, b in (255 * pictures.ramp("turbo")[::17]).tolist()
    )
    style = f"<style>:root {{ --heat-ramp: linear-gradient(90deg, {stops}); }} {static('page.css')}</style>"
    with gr.Blocks(
        title="langsplat_st", analytics_enabled=False, delete_cache=(300, _FILE_SECONDS), fill_width=True
    ) as page:
        gr.HTML(f"{style}<h1>Ask the scene <em>Find it in 3D, and cut it out</em></h1>", elem_id="title")
        bar.create(library)
        selections = Selections(library)
        tabs = {
            "Explore": partial(explore.create, library, selections),
            "Compare": partial(compare.create, library, selections),
            "Evaluate": partial(evaluate.create, library),
            "Scenes": partial(scenes.create, library),
        }
        for name, create in tabs.items():
            with gr.Tab(name, render_children=True) as tab:
                create()
            tell(tab.select, f"app.set({{tab: {name.lower()!r}}})")
        endpoint.create(library)
    return page.queue(max_size=_MOST_WAITING, api_open=False)
