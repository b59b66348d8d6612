"""The `share` command."""

from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.support.errors import InputError
from langsplat_st.support.texts import require_utf8


def share(
    folder: options.SceneFolder,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="HTML", help="The page to write.")],
    texts: Annotated[
        list[str] | None,
        typer.Option("--query", metavar="TEXT", help="A query to answer in the page. It may be repeated."),
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The page's title. By default, the scene's name.")
    ] = None,
    embedder: options.TextModel = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Write one web page that shows a scene and its things, with no server and no network."""
    from langsplat_st.fields.queries import cleaned
    from langsplat_st.scene import Scene
    from langsplat_st.sharing.page import MAX_QUERIES, write_page
    from langsplat_st.support.progress_bars import progress_bars
    from langsplat_st.support.safe_writes import require_writable

    require_utf8(title or "", "--title")
    options.require_suffix(output, ".html")
    require_writable(output, overwrite)
    texts = list(dict.fromkeys(map(cleaned, texts or ())))
    if len(texts) > MAX_QUERIES:
        raise InputError(f"A page holds up to {MAX_QUERIES} queries, and there are {len(texts)}.")
    scene = Scene.open(folder, device, embedder).frozen()
    findings = {text: scene.find(text) for text in texts}
    answers = {text: finding.instances() if finding.found else [] for text, finding in findings.items()}
    with progress_bars(True) as progress:
        things = write_page(scene, answers, output, title or scene.name, progress, overwrite)
    size, found = output.stat().st_size, {text: finding.found for text, finding in findings.items()}
    notes = "".join(f" Not found: {text!r}." for text in texts if not found[text])
    console.show(
        {
            "file": str(output),
            "bytes": size,
            "gaussians": len(scene.splats),
            "things": things,
            "found": found,
        },
        f"Wrote {output} ({size / 1e6:.1f} MB), with {things} things.{notes}",
        as_json,
    )
