"""Opens the scenes and serves the page, to this machine only."""

import socket
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from langsplat_st.errors import SetupError
from langsplat_st.scene import Scene, distinct_names

LAUNCH_OPTIONS: dict[str, Any] = {
    # Given outright, since Gradio would otherwise take them from environment variables.
    "server_name": "127.0.0.1",
    "share": False,
    "mcp_server": False,
    "ssr_mode": False,
    "enable_monitoring": False,
    "run_history": False,
    "max_file_size": "1kb",  # nothing on the page takes an upload
    "footer_links": ["api"],
    "theme": gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
}


def open_scenes(folders: Sequence[Path], device: str, embedder: str | None = None) -> dict[str, Scene]:
    """By the names that the page shows. Each is asked once, so that a missing model is reported here."""
    scenes = {name: Scene.open(folder, device, embedder) for name, folder in distinct_names(folders).items()}
    for scene in scenes.values():
        scene.query("object", scene.first_view, spp=1, size=64)
    return scenes


def start(page: gr.Blocks, port: int | None, browser: bool) -> str:
    """Starts serving in the background, and returns the address."""
    try:
        if port:  # tried first, because Gradio logs its own errors and waits for seconds when a port is taken
            socket.create_server((LAUNCH_OPTIONS["server_name"], port)).close()
        _, url, _ = page.launch(server_port=port, prevent_thread_lock=True, quiet=True, **LAUNCH_OPTIONS)
    except OSError as error:
        raise SetupError(
            f"The app cannot listen on {f'port {port}' if port else 'any port'}. Choose another with --port."
        ) from error
    if browser:
        threading.Thread(
            target=webbrowser.open, args=[url], daemon=True
        ).start()  # some browsers block until closed
    return url
