"""The `demo` and `app` commands."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.progress_bars import progress_bars

if TYPE_CHECKING:
    import torch

Browser = Annotated[bool, typer.Option(help="Open the page in your browser.")]


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="SCENE",
            help="Where to build the scene. By default, in your cache folder.",
        ),
    ] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Only build the scene.")] = False,
    port: options.Port = None,
    browser: Browser = True,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Open the app on a demo scene of a real garage, which is built on first use."""
    _disable_busy_waiting()
    from langsplat_st.support import devices

    resolved = devices.resolve(device)
    folder = _garage(output, resolved)
    if no_app:
        console.show({"scene": str(folder)}, f"The garage scene is in {folder}", as_json)
    else:
        app([folder], port, browser=browser, device=str(resolved), as_json=as_json)


def app(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SCENE]...", help="The scenes to open. By default, the demo scene."),
    ] = None,
    port: options.Port = None,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="The address to listen on. A non-loopback address needs a password."
        ),
    ] = "127.0.0.1",
    password: Annotated[
        str | None,
        typer.Option(
            envvar="LANGSPLAT_ST_PASSWORD",
            help="The app's password. Set LANGSPLAT_ST_PASSWORD instead to hide it from this machine's other users.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Labels for the Evaluate tab, as in `eval`.")
    ] = None,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Where evaluations are logged.")] = Path("runs"),
    uploads: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where uploaded scenes are built. By default, your data folder."),
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Let visitors look, ask and download, but not edit or upload.")
    ] = False,
    browser: Browser = True,
    embedder: options.TextModel = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Explore, compare, evaluate and build scenes in a web page."""
    _disable_busy_waiting()
    from langsplat_st.app.library import Library, Places
    from langsplat_st.app.page import create_page
    from langsplat_st.app.server import Address, start
    from langsplat_st.support import devices

    address, places = Address(host, port, password), Places(labels, runs, uploads or Places().uploads)
    resolved = devices.resolve(device)
    page = create_page(Library(folders or [_garage(None, resolved)], resolved, embedder, places, read_only))
    url = start(page, address, browser)
    console.show({"url": url}, f"The app is at {url} (Ctrl+C stops it).", as_json)
    page.block_thread()


def _disable_busy_waiting() -> None:
    """Stops torch's idle threads from busy-waiting on cores that the rasterizer and the browser need.

    Call it before importing torch, which reads the variable at import.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _garage(folder: Path | None, device: "torch.device") -> Path:
    from langsplat_st.building import garage

    folder = folder or garage.default_folder()
    with progress_bars() as progress:
        garage.ensure_built(folder, device, progress)
    return folder
