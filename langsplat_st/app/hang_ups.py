"""Lets a server function find out that its visitor has gone, so that it need not do the work."""

import asyncio
import threading
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from langsplat_st.support.errors import LangSplatError

_gone: ContextVar[threading.Event | None] = ContextVar("gone", default=None)


def require_listener(*_: object) -> None:
    """Raises if the present request's connection has closed. It also serves as a `Progress`."""
    if (gone := _gone.get()) and gone.is_set():
        raise LangSplatError("Nobody is waiting for this reply.")


class HangUps:
    """Middleware that listens on a connection while its server function runs."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "/component_server" not in scope["path"]:
            return await self._app(scope, receive, send)
        gone, messages = threading.Event(), asyncio.Queue[Message]()

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                messages.put_nowait(message)
            gone.set()
            messages.put_nowait(message)

        listener, token = asyncio.create_task(listen()), _gone.set(gone)
        try:
            await self._app(scope, messages.get, send)
        finally:
            listener.cancel()
            _gone.reset(token)
