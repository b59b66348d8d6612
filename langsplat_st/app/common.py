"""What the page's parts share.

A part is a piece of HTML with a script, and the server functions that the script calls. The browser's store
(static/store.js) owns all of a visitor's state, so a server function only maps a request to a reply.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import resources
from typing import Any, get_type_hints

import gradio as gr

from langsplat_st.app.hang_ups import require_listener
from langsplat_st.support.errors import LangSplatError
from langsplat_st.support.json_files import validated

log = logging.getLogger(__name__)

Reply = dict[str, Any]


def static(name: str) -> str:
    return (resources.files("langsplat_st.app") / "static" / name).read_text(encoding="utf-8")


def part(name: str, functions: Sequence[Callable[[Any], Reply]], libraries: str = "") -> gr.HTML:
    """The part that is made of static/NAME.html and static/NAME.js."""
    script = static("store.js") + libraries + static(f"{name}.js")
    return gr.HTML(html_template=static(f"{name}.html"), js_on_load=script, server_functions=list(functions))


def served(
    method: Callable[[Any], Reply], turns: threading.Semaphore | None = None
) -> Callable[[Any], Reply]:
    """Makes a server function of a method whose argument `request` is annotated with a pydantic model.

    These calls skip Gradio's queue, so `turns` limits how many run at once. An error becomes a reply.
    """
    model = get_type_hints(method)["request"]

    def call(data: Any) -> Reply:
        try:
            request = validated(model, data, "The request")
            with turns or nullcontext():
                require_listener()
                return method(request)
        except LangSplatError as error:
            return {"error": str(error)}
        except Exception:
            log.exception("A request for %s failed.", method.__name__)
            return {"error": "That failed on the server. Its terminal says why."}

    call.__name__ = method.__name__
    return call


def tell(event: Any, script: str, control: gr.components.Component | None = None) -> None:
    """Runs a script in the browser at a Gradio event. It gets the store, `app`, and the control's `value`."""
    wait = "while (!window.app) await new Promise((resolve) => setTimeout(resolve, 20))"
    event(None, control, js=f"async (value) => {{ {wait}; {script}; }}")


def bind(name: str, control: gr.Radio | gr.CheckboxGroup | gr.Slider) -> None:
    """Keeps a field of the store equal to a control."""
    if isinstance(control, gr.Slider):
        script = f"app.setNumber({name!r}, {control.label!r}, value, {control.minimum}, {control.maximum})"
    else:
        script = f"app.set({{{name}: value}})"
    tell(control.change, script, control)
