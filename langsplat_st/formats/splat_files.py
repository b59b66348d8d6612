"""Opens and saves splat files, choosing the format by the extension."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from langsplat_st.formats import ply, sog, splat, spz, streamed_sog
from langsplat_st.formats.gltf import reading, writing
from langsplat_st.geometry import Splats
from langsplat_st.support.errors import InputError, about
from langsplat_st.support.safe_writes import WriteBatch, require_writable

log = logging.getLogger(__name__)

_READERS: dict[str, Callable[[Path], Splats]] = {
    ".ply": ply.read,
    ".splat": splat.read,
    ".spz": spz.read,
    ".sog": sog.read,
    ".glb": reading.read,
    ".gltf": reading.read,
}
_WRITERS: dict[str, Callable[[Splats, Path], None]] = {
    ".ply": ply.write,
    ".spz": spz.write,
    ".glb": writing.write,
    ".gltf": writing.write,
}
SUFFIXES = tuple(_READERS)
_LFS_POINTER = b"version https://git-lfs"


def is_splat_file(path: Path) -> bool:
    """Whether `path` looks like splats, from file names alone. An unzipped SOG folder counts, if it has no images/."""
    if _is_streamed(path):
        return True
    if path.is_dir():
        return (path / sog.MANIFEST).is_file() and any(path.glob("*.webp")) and not (path / "images").exists()
    return path.suffix.lower() in _READERS or path.name.lower() == sog.MANIFEST


def _is_streamed(path: Path) -> bool:
    return path.name.lower() == streamed_sog.MANIFEST or (path / streamed_sog.MANIFEST).is_file()


def load_splats(path: str | PathLike[str], *, spz_frame: str | None = None, lod: int | None = None) -> Splats:
    """Reads a splat file.

    The Gaussians keep the file's order and count. A Gaussian that has a NaN, an infinite value or an all-zero
    quaternion is kept but made invisible, and a warning is logged.

    Args:
        path: A .ply (plain or compressed), .splat, .spz, .sog, .glb or .gltf file. An unzipped SOG can be given
            as its folder or its meta.json, and a streamed SOG as its folder or its lod-meta.json.
        spz_frame: Where an SPZ file's x, y and z axes point, such as "RDF" for right, down and forward. By default,
            what the file declares, or else "RUB".
        lod: The level of detail of a streamed SOG, where 0 is the finest. By default, the finest that is present.

    Returns:
        The splats as float32 CPU tensors in PLY's frame (x right, y down, z forward). Values are activated:
        scales are lengths and opacities lie in [0, 1].

    Raises:
        InputError: The file is missing, damaged, too large or in an unsupported format.
    """
    path = Path(path)
    with about(path):
        if not path.exists():
            raise InputError("no such file")
        if not is_splat_file(path):
            cause = (
                "this is a folder, not a splat file"
                if path.is_dir()
                else f"a splat file ends in {', '.join(SUFFIXES)}"
            )
            raise InputError(cause)
        if not path.is_dir():
            _require_contents(path)
        if lod is not None and not _is_streamed(path):
            raise InputError("`lod` is only for a streamed SOG")
        _require_spz(path, spz_frame)
        if _is_streamed(path):
            splats = streamed_sog.read(path, lod)
        elif spz_frame is not None:
            splats = spz.read(path, spz_frame)
        else:
            splats = (sog.read if path.is_dir() else _READERS.get(path.suffix.lower(), sog.read))(path)
    splats, broken = _sanitized(splats)
    if broken:
        log.warning(
            "%s: %d of its %d Gaussians have a NaN, an infinite value or no rotation, and are made invisible.",
            path,
            broken,
            len(splats),
        )
    return splats


def save_splats(
    splats: Splats, path: str | PathLike[str], *, spz_frame: str | None = None, overwrite: bool = True
) -> None:
    """Writes splats to a file, in the format given by its extension.

    An existing file is replaced only once the write has succeeded, and missing folders are created. A Gaussian that has
    a NaN, an infinite value or an all-zero quaternion is written as an invisible one.

    Args:
        splats: The splats to write, on any device.
        path: A .ply for a standard 3DGS PLY, or a .glb or .gltf for glTF with KHR_gaussian_splatting. A .spz is
            a tenth of the size, but rounds every value and keeps no `extras`. In glTF,
            splats that know their `up`, as those of a scene do, are rotated to stand upright.
        spz_frame: Where an SPZ file's axes are to point. By default "RUB", as its specification says. "RDF" keeps
            PLY's coordinates, which splat-transform expects.
        overwrite: Whether to replace a file that is already there.

    Raises:
        InputError: The extension is unsupported, the file cannot be written or may not be replaced, or the format
            cannot hold these splats. glTF needs at least one Gaussian, and holds at most 4 GB and harmonics
            up to degree 3. SPZ too holds up to degree 3, and cannot hold survey coordinates.
    """
    require_savable(Path(path), overwrite)
    with WriteBatch(overwrite) as batch:
        add_splats(batch, {Path(path): splats}, spz_frame)


def add_splats(batch: WriteBatch, files: Mapping[Path, Splats], spz_frame: str | None = None) -> None:
    """Adds files, which `require_savable` has passed, to a batch."""
    for path, splats in files.items():
        means, quats, scales, opacities, sh = (
            t.detach().cpu().float() for t in (*splats.geometry, splats.sh)
        )
        plain, _ = _sanitized(
            replace(splats, means=means, quats=quats, scales=scales, opacities=opacities, sh=sh)
        )
        with batch.file(path) as partial, about(path):
            _require_spz(path, spz_frame)
            if spz_frame is None:
                _WRITERS[path.suffix.lower()](plain, partial)
            else:
                spz.write(plain, partial, spz_frame)


def require_savable(path: Path, overwrite: bool = True) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: splats are written as {', '.join(_WRITERS)}.")
    require_writable(path, overwrite)


def is_spz(path: Path) -> bool:
    return path.suffix.lower() == ".spz"


def _require_spz(path: Path, spz_frame: str | None) -> None:
    if spz_frame is not None and not is_spz(path):
        raise InputError("`spz_frame` is only for an SPZ file")


def _require_contents(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise InputError("the file is empty")
    if start == _LFS_POINTER:
        raise InputError(
            "this is a Git LFS pointer, not the file itself. Run `git lfs pull`, or download it raw"
        )


def _sanitized(splats: Splats) -> tuple[Splats, int]:
    """Returns the splats with invalid Gaussians made invisible, and how many were invalid.

    An invalid Gaussian gets zero opacity and size, and moves to a valid one's position so that it does not enlarge the
    scene's bounding box.
    """
    valid = splats.opacities.isfinite() & splats.quats.any(1)
    for values in (splats.means, splats.quats, splats.scales, splats.sh.flatten(1)):
        valid &= values.amax(1).isfinite() & values.amin(1).isfinite()
    if valid.all():
        return splats, 0
    broken = ~valid
    means, quats, scales, opacities, sh = (values.clone() for values in (*splats.geometry, splats.sh))
    means[broken] = means[valid.int().argmax()].clone() if valid.any() else 0
    quats[broken], scales[broken], opacities[broken], sh[broken] = torch.tensor([1.0, 0, 0, 0]), 0, 0, 0
    return replace(splats, means=means, quats=quats, scales=scales, opacities=opacities, sh=sh), int(
        broken.sum()
    )
