"""Serves the page: to this machine, or with a password to others."""

import hmac
import ipaddress
import socket
import threading
import webbrowser
from dataclasses import dataclass
from typing import Any

import gradio as gr
from starlette.datastructures import URL, Headers
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from langsplat_st.app.hang_ups import HangUps
from langsplat_st.app.uploads import MAX_BYTES
from langsplat_st.support.errors import InputError, SetupError
from langsplat_st.support.proxies import without_proxies
from langsplat_st.support.texts import readable, require_utf8

_LARGEST_REQUEST = 2**20  # bytes, uploads aside
# The theme's own colours for these are too faint to read.
_FAINT_TEXTS = ("body_text_color_subdued", "block_info_text_color", "input_placeholder_color")


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int | None = None
    password: str | None = None

    def __post_init__(self) -> None:
        require_utf8(self.host, "`host`")
        if self.password and self.password != readable(self.password):
            raise InputError("The password has bytes that are not UTF-8, so no browser could send it.")
        if not (_is_loopback(self.host) or self.password):
            raise InputError(
                f"Listening on {self.host} needs a password: set LANGSPLAT_ST_PASSWORD, or give `password`."
            )


class _Gate:
    """Middleware that refuses oversized requests.

    With no password, it also refuses requests whose Host or Origin is not loopback. That keeps out other sites' pages,
    even through DNS rebinding.
    """

    def __init__(self, app: ASGIApp, local_only: bool) -> None:
        self._app, self._local_only = app, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            size = headers.get("content-length", "0")
            is_upload = scope["path"].endswith("/gradio_api/upload")
            most = _LARGEST_REQUEST + is_upload * MAX_BYTES
            too_large = (
                ("transfer-encoding" in headers and not is_upload) or not size.isdecimal() or int(size) > most
            )
            places = URL(scope=scope), URL(headers.get("origin", "http://localhost"))
            if self._local_only and not all(_is_loopback(place.hostname) for place in places):
                answer = PlainTextResponse("With no password, the app answers to localhost only.", 403)
            elif too_large:
                answer = PlainTextResponse("The request is too large.", 413)
        await answer(scope, receive, send)


def launch_options(address: Address) -> dict[str, Any]:
    """The arguments of Gradio's `launch`. That calls its own server, so run it in `without_proxies`."""

    def admits(name: str, password: str) -> bool:
        return hmac.compare_digest(password.encode(), str(address.password).encode())

    return {
        # Set explicitly, since Gradio would otherwise take these from environment variables.
        "server_name": f"[{address.host}]" if ":" in address.host else address.host,
        "server_port": address.port,
        "share": False,
        "mcp_server": False,
        "ssr_mode": False,
        "enable_monitoring": False,
        "run_history": False,
        "auth": admits if address.password else None,
        "auth_message": "Give any name, and the password.",
        "max_file_size": MAX_BYTES,
        "state_session_capacity": 256,
        "app_kwargs": {
            "middleware": [Middleware(_Gate, local_only=not address.password), Middleware(HangUps)]
        },
        "footer_links": ["api"],
        "theme": gr.themes.Default(
            primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        ).set(
            **dict.fromkeys(_FAINT_TEXTS, "*neutral_600"),
            **{f"{name}_dark": "*neutral_300" for name in _FAINT_TEXTS},
        ),
    }


def start(page: gr.Blocks, address: Address, browser: bool) -> str:
    """Starts serving in the background, and returns the address."""
    try:
        # Test the port first, because Gradio logs its own errors and waits for seconds when a port is taken.
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server((address.host, address.port or 0), family=family).close()
        with without_proxies():
            _, url, _ = page.launch(prevent_thread_lock=True, quiet=True, **launch_options(address))
    except OSError as error:
        where = f"{address.host}, {f'port {address.port}' if address.port else 'any port'}"
        raise SetupError(
            f"The app cannot listen on {where}. Choose another with `host` or `port`."
        ) from error
    if browser:  # some browsers block until they are closed
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    return url
