"""Resolves references from one file to another, such as from a .gltf to its buffers."""

import os
from pathlib import Path

from langsplat_st.support.errors import InputError


def beside(naming: Path, name: str) -> Path:
    """Returns the path of the file `name`, relative to the folder of the file `naming`.

    Paths outside that folder are refused, so that an untrusted file cannot read the rest of the disk.
    """
    folder = naming.absolute().parent
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    if not path.is_relative_to(os.path.normpath(folder)) or not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"it needs {name[:200]!r}, which is not in its folder")
    return path
