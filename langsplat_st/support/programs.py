"""Runs external programs, such as colmap and ffmpeg."""

import shutil
import subprocess
from collections import deque
from collections.abc import Callable
from pathlib import Path

from langsplat_st.support.errors import InputError, SetupError


def require(program: str, purpose: str) -> None:
    if shutil.which(program) is None:
        raise SetupError(
            f"{purpose} needs the `{program}` program, which is not on the PATH. Install it with "
            f"`sudo apt install {program}` on Debian or Ubuntu, or `brew install {program}` on macOS."
        )


def run(command: list[str | Path], subject: Path, on_line: Callable[[str], None] = lambda line: None) -> None:
    """Runs a command, and calls `on_line` with each non-empty line of its output.

    If the command fails, raises an InputError that names `subject` and quotes the last two lines.
    """
    last: deque[str] = deque(maxlen=2)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            for line in filter(None, map(str.strip, process.stdout or ())):
                last.append(line)
                on_line(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        raise InputError(f"{subject}: {command[0]} failed: {' '.join(last)}")
