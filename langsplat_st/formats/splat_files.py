"""Opens and saves splat files, choosing the format by the extension."""

from os import PathLike
from pathlib import Path

from langsplat_st.errors import InputError
from langsplat_st.formats import ply
from langsplat_st.formats.atomic import replacing, require_writable
from langsplat_st.geometry import Splats

SUFFIXES = (".ply",)


def is_splat_file(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() == ".ply" and not path.is_dir()


def load_splats(path: str | PathLike[str]) -> Splats:
    """Reads a splat PLY, plain or compressed, into activated CPU tensors. Rows keep the file's order."""
    path = Path(path)
    if not path.is_file():
        raise InputError(
            f"{path}: {'this is a folder, not a splat file' if path.is_dir() else 'no such file'}."
        )
    _require_ply(path)
    return ply.read(path)


def save_splats(splats: Splats, path: str | PathLike[str]) -> None:
    """Writes a standard 3DGS PLY."""
    path = Path(path)
    _require_ply(path)
    with replacing(path) as partial:
        ply.write(splats, partial)


def require_savable(path: Path) -> None:
    _require_ply(path)
    require_writable(path)


def _require_ply(path: Path) -> None:
    if path.suffix.lower() != ".ply":
        raise InputError(f"{path}: only .ply splat files are supported.")
