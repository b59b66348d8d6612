"""Recognises the folder that the original 3DGS trainer writes. It has splats and cameras, but no photos."""

import re
import shlex
from pathlib import Path

from langsplat_st.support.errors import InputError


def refuse_trainer_output(folder: Path) -> None:
    """If `folder` is a trainer's output, raises an InputError that gives the commands for its last splats."""
    saved = {
        int(match[1]): path
        for path in folder.glob("point_cloud/iteration_*/point_cloud.ply")
        if (match := re.fullmatch(r"iteration_(\d+)", path.parent.name))
    }
    if not saved:
        return
    splats, cameras = shlex.quote(str(saved[max(saved)])), folder / "cameras.json"
    views = f" --cameras {shlex.quote(str(cameras))}" if cameras.is_file() else ""
    raise InputError(
        f"{folder}: this is the output of a 3DGS trainer. To make a scene of its last splats, run\n"
        f"  langsplat-st build {splats}{views} -o SCENE\n"
        "or, if you have the capture that they were trained on,\n"
        f"  langsplat-st build CAPTURE --splats {splats} -o SCENE"
    )
