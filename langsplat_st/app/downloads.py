"""The files that a visitor can download: a cut-out, and a page to share."""

import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

from tqdm import tqdm

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.hang_ups import require_listener
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import SelectionRequest
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.formats.splat_files import save_splats
from langsplat_st.sharing.page import write_page


def create(library: Library, selections: Selections) -> None:
    def offered(path: Path, about: str) -> Reply:
        cached = str(tools.move_resource_to_block_cache(path))
        size = tqdm.format_sizeof(path.stat().st_size, "B")
        return {"url": f"gradio_api/file={quote(cached)}", "name": path.name, "about": f"{about}, {size}"}

    def cut_out(request: SelectionRequest) -> Reply:
        selection = request.selection
        parts = library[selection.scene].scene.split([selections.mended(selection).instance])
        words = (
            selection.text
            if selection.thing is None
            else selections.thing(selection.scene, selection.thing).name
        )
        name = file_safe(words) or "selection"
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{name}.ply"), Path(folder, f"without_{name}.ply")]
            for splats, path in zip(parts, paths, strict=True):
                require_listener()
                save_splats(splats, path)
            return {
                "files": [offered(*pair) for pair in zip(paths, ("the selection", "the rest"), strict=True)]
            }

    def shared_page(request: SelectionRequest) -> Reply:
        selection = request.selection
        finding = selections.finding(selection) if selection.text else None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{file_safe(selection.scene) or 'scene'}.html")
            findings = {selection.text: finding} if finding and finding.found else {}
            write_page(library[selection.scene].scene, findings, path, selection.scene, require_listener)
            return {"files": [offered(path, "opens in any browser")]}

    turns = threading.Semaphore(2)
    tools = part("tools", [served(cut_out, turns), served(shared_page, turns)])
