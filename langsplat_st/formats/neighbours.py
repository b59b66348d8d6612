"""Files that one file names."""

import os
from pathlib import Path

from langsplat_st.support.errors import InputError


def beside(naming: Path, name: str) -> Path:
    """Only in its own folder or below: a file from a stranger must not read the rest of the disk."""
    folder = naming.absolute().parent
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    if not path.is_relative_to(os.path.normpath(folder)) or not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"it needs {name[:200]!r}, which is not in its folder")
    return path
