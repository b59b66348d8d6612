"""What the tabs share."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from typing import Any

import gradio as gr

from langsplat_st.app.library import Library
from langsplat_st.fields.queries import MAX_QUERY_LENGTH
from langsplat_st.support.errors import LangSplatError

PRIVATE: dict[str, Any] = {"api_visibility": "private"}
QUIET: dict[str, Any] = PRIVATE | {"show_progress": "hidden"}
PICTURE: dict[str, Any] = {"format": "png", "interactive": False, "buttons": ["download", "fullscreen"]}


def static(name: str) -> str:
    return (resources.files("langsplat_st.app") / "static" / name).read_text(encoding="utf-8")


@contextmanager
def shown_on_page() -> Iterator[None]:
    """Turns a `LangSplatError` into an error message on the page."""
    try:
        yield
    except LangSplatError as error:
        # Gradio shows a message as HTML, and it may quote what the user typed.
        raise gr.Error(html.escape(str(error), quote=False), print_exception=False) from error


def tell_viewport(event: Any, **controls: gr.components.Component) -> Any:
    """Hands the controls' values to the viewport in the browser, without a call to the server."""
    names = ", ".join(controls)
    script = f"""async ({names}) => {{
        while (!window.viewport) await new Promise((resolve) => setTimeout(resolve, 20));
        window.viewport.set({{{names}}});
    }}"""
    return event(None, list(controls.values()), js=script)


@dataclass(frozen=True)
class Bar:
    """The controls above the tabs."""

    text: gr.Textbox
    scene: gr.Dropdown
    view: gr.Dropdown

    @classmethod
    def create(cls, library: Library) -> "Bar":
        with gr.Row(equal_height=True):
            text = gr.Textbox(
                label="What are you looking for?",
                placeholder="A few words, then Enter",
                max_length=MAX_QUERY_LENGTH,
                max_lines=1,
                autofocus=True,
                submit_btn="Find",
                scale=4,
                min_width=280,
            )
            # Gradio would validate these dropdowns against the choices that the page was created with, which go out of
            # date. So any value is allowed here, and the handlers validate it.
            choosing: dict[str, Any] = {
                "allow_custom_value": True,
                "filterable": True,
                "scale": 1,
                "min_width": 140,
            }
            scene = gr.Dropdown(library.names, value=library.names[0], label="Scene", **choosing)
            view = gr.Dropdown(label="View", **views_of(library, library.names[0]), **choosing)
        return cls(text, scene, view)


def views_of(library: Library, scene: str) -> dict[str, Any]:
    entry = library[scene]
    names = [*entry.labels, *(name for name in entry.scene.cameras if name not in entry.labels)]
    choices = [(f"{name} (labelled)" if name in entry.labels else name, name) for name in names]
    return {"choices": choices, "value": entry.scene.first_view}
