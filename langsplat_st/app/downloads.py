"""The files that a visitor can download: a cut-out, a page to share, and the scene with its things."""

import tempfile
import threading
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from tqdm import tqdm

from langsplat_st.app.common import Reply, part, served
from langsplat_st.app.hang_ups import require_listener
from langsplat_st.app.library import Library
from langsplat_st.app.selections import Selections
from langsplat_st.app.view_requests import SceneRequest, SelectionRequest
from langsplat_st.evaluation.figures import file_safe
from langsplat_st.exporting.api import export
from langsplat_st.exporting.models import units_of
from langsplat_st.formats.splat_files import save_splats
from langsplat_st.sharing.page import write_page


class _ExportRequest(SceneRequest):
    suffix: Literal[".xlsx", ".ply", ".glb", ".usdz"]


def create(library: Library, selections: Selections) -> None:
    def offered(path: Path, about: str) -> Reply:
        cached = str(tools.move_resource_to_block_cache(path))
        size = tqdm.format_sizeof(path.stat().st_size, "B")
        return {"url": f"gradio_api/file={quote(cached)}", "name": path.name, "about": f"{about}, {size}"}

    def cut_out(request: SelectionRequest) -> Reply:
        selection = request.selection
        parts = library[selection.scene].scene.split([selections.mended(selection).instance])
        words = selection.text or selections.mended(selection).instance.name * (selection.thing is not None)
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
        scene, answers = library[selection.scene].scene.frozen(), {}
        if chosen := selections.chosen(selection.model_copy(update={"instance": None})):
            is_listed = all(thing.id and thing.kind == "thing" for thing in chosen) and not selection.edits
            answers = {} if is_listed and not selection.text else {selection.text or chosen[0].name: chosen}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{file_safe(selection.scene) or 'scene'}.html")
            write_page(scene, answers, path, selection.scene, require_listener)
            return {"files": [offered(path, "opens in any browser")]}

    def exported(request: _ExportRequest) -> Reply:
        scene = library[request.scene].scene.frozen()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{file_safe(request.scene) or 'scene'}{request.suffix}")
            about = "in the file's units" if request.suffix == ".ply" else f"in {units_of(scene)}"
            return {
                "files": [offered(each, about) for each in export(scene, path, progress=require_listener)]
            }

    turns = threading.Semaphore(2)
    tools = part("tools", [served(cut_out, turns), served(shared_page, turns), served(exported, turns)])
