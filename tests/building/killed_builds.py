"""Kills ten builds with SIGKILL, each at a random line of our code, and checks what they leave.

It is a process of its own, started with OMP_NUM_THREADS=1 so that it may fork.
"""

import os
import random
import shutil
import signal
import sys
from pathlib import Path

import langsplat_st as ls
from tests import toy

toy.use_fake_models()
work = Path(sys.argv[1])
capture = toy.write_capture(work / "capture")
build = ls.build  # imported now, so that no kill falls in an import
PACKAGE = str(Path(ls.__file__).parent)


def built(folder, views=5, die_at=None):
    """Returns the file of each line that it ran."""
    lines = []

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if len(lines) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        lines.append(Path(frame.f_code.co_filename).name)
        return trace

    sys.settrace(trace)
    build(capture, folder, splats=capture / "splats.ply", views=views, device="cpu", progress=False)
    sys.settrace(None)
    return lines


def answers(folder):
    opened = ls.Scene.open(folder)
    return opened.origin.views, [opened.query(name).as_json() for name in toy.SQUARES]


built(work / "old", views=2)
lines = built(work / "new")
old, new, chance = answers(work / "old"), answers(work / "new"), random.Random(0)
writing = [i for i, name in enumerate(lines) if name in ("safe_writes.py", "storage.py")]
# Half of the moments are anywhere, and half are while files are being written, the scene's own last of all.
moments = (
    chance.sample(range(len(lines)), 5) + chance.sample(writing, 2) + chance.sample(writing[-110:-10], 3)
)
for turn, moment in enumerate(moments):
    folder, over_old = work / f"killed-{turn}", turn % 2
    if over_old:
        shutil.copytree(work / "old", folder, ignore=shutil.ignore_patterns("views"))
    if (child := os.fork()) == 0:
        built(folder, die_at=moment)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    try:
        assert answers(folder) in ([old, new] if over_old else [new])
    except ls.InputError:
        assert not over_old
    built(folder)
    assert answers(folder) == new
print(f"{len(moments)} resumed")
