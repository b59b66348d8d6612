"""A folder of its own for each run of an evaluation or a benchmark, even if two start at the same moment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from langsplat_st.support.safe_writes import WriteBatch, require_writable

_CLAIM = ".running"


@contextmanager
def dated_folder(parent: Path) -> Iterator[Path]:
    """Creates a folder in `parent` that is named after the time. It is removed again if it stays empty."""
    require_writable(parent / _CLAIM)
    parent.mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    for number in count(1):
        folder = parent / (f"{stamp}-{number}" if number > 1 else stamp)
        with suppress(FileExistsError):
            folder.mkdir()  # of several processes, only one can succeed
            break
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def run_folder(output: Path) -> Iterator[Path]:
    """Yields `output` if it is new or empty and no other run has claimed it; otherwise a dated folder inside it."""
    require_writable(output / _CLAIM)
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    if any(output.iterdir()) or not _claim(output):
        with dated_folder(output) as folder:
            yield folder
        return
    try:
        yield output
    finally:
        (output / _CLAIM).unlink(missing_ok=True)
        if is_new:
            with suppress(OSError):
                output.rmdir()


def run_files() -> WriteBatch:
    """A batch for a run's results. Its folder began empty, so a file that is in the way is someone else's."""
    return WriteBatch(
        overwrite=False, advice="It appeared during the run, and was left as it is. Run it again."
    )


def _claim(folder: Path) -> bool:
    try:
        (folder / _CLAIM).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
