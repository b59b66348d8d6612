"""A scene on disk. docs/scene-format.md describes it.

Array files are named after their contents, and scene.json, which names them, is replaced last. So whenever
a build stops, the folder holds the whole of the old scene or the whole of the new.
"""

import dataclasses
import logging
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from langsplat_st.editing import log as edit_log
from langsplat_st.fields import KINDS, LanguageField
from langsplat_st.formats import comments
from langsplat_st.geometry import Camera, Lens, Splats
from langsplat_st.geometry.offsets import NO_OFFSET
from langsplat_st.models.model_files import ModelId
from langsplat_st.support.arrays import digest, read_arrays, write_arrays
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json, validated
from langsplat_st.support.safe_writes import remove_abandoned, replacing
from langsplat_st.support.texts import readable
from langsplat_st.things.tree import Tree
from langsplat_st.views.up import up_of_cameras

log = logging.getLogger(__name__)

FORMAT, VERSION = "langsplat-st scene", 4
MANIFEST, CONTACT_SHEET, COVERAGE_PLAN = "scene.json", "contact_sheet.png", "coverage.png"
_NEXT = {name: name.replace(".png", ".next.png") for name in (CONTACT_SHEET, COVERAGE_PLAN)}
_MARKER = ".langsplat-st"  # marks a folder as a scene's, even before its first build has finished
_ARRAY_FILE = re.compile(r"(splats|field|things|photos)-[0-9a-f]{16}\.(safetensors|npz)")
_GEOMETRY = ("means", "quats", "scales", "opacities")
_EXTRA = "extra."
_Three = tuple[float, float, float]
_Four = tuple[float, float, float, float]


class Origin(BaseModel):
    """How a field was made."""

    source: Annotated[str, AfterValidator(readable)]  # the name of the capture
    segmenter: ModelId | None = None
    embedder: ModelId | None  # None for imported features that no text model goes with
    settings: dict[str, Any]
    views: list[str] = []  # the views that the field was built from, if known
    held_out: list[str] = []
    near_plane: float = Field(default=0.01, gt=0)  # the near plane that the field was built with
    up: tuple[float, float, float] | None = None  # if None, it is derived from the cameras
    coverage: float | None = None  # the share of the scene's detail that planned views see
    is_partial: bool = False  # whether the views were planned for a region only
    is_trained: bool | None = None  # whether the build trained the splats; None if the scene does not say


@dataclass(frozen=True)
class Contents:
    splats: Splats
    cameras: dict[str, Camera]
    field: LanguageField
    origin: Origin
    tree: Tree | None = None  # scenes of formats 1 and 2 have none, nor has a field that was imported
    photos: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # small JPEG files, by view

    def on_cpu(self) -> Self:
        return replace(self, field=self.field.placed_for(torch.device("cpu")))

    @property
    def splats_with_up(self) -> Splats:
        x, y, z = self.origin.up or up_of_cameras(self.cameras.values()).tolist()
        return replace(self.splats, up=(x, y, z))


class Header(NamedTuple):
    """What is known of a scene without loading its arrays."""

    name: str
    origin: Origin
    cameras: dict[str, Camera]


class _StoredCamera(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    viewmat: tuple[_Four, _Four, _Four, _Four]
    K: tuple[_Three, _Three, _Three]
    width: int = Field(ge=1)
    height: int = Field(ge=1)
    lens: Lens


class _Manifest(BaseModel):
    format: str
    version: int
    geometry_sha256: str
    splats_sha256: str
    field_sha256: str
    things_sha256: str | None = None
    photos_sha256: str | None = None
    field_kind: str = Field(pattern=f"^({'|'.join(KINDS)})$")
    antialiased: bool = False
    offset: _Three = NO_OFFSET
    comments: tuple[str, ...] = ()
    elements: dict[str, list[str]] = {}  # the names of each one's properties, in order
    origin: Origin
    cameras: dict[str, _StoredCamera] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if unknown := [view for view in self.origin.views if view not in self.cameras]:
            raise ValueError(f"origin.views has {unknown[0]!r}, which is not among its cameras")
        if self.origin.up is not None and not 0 < math.hypot(*self.origin.up) < math.inf:
            raise ValueError("origin.up is not a direction")
        for name, camera in self.cameras.items():
            if not (np.linalg.det(camera.viewmat) and np.linalg.det(camera.K)):
                raise ValueError(f"the matrices of camera {name!r} cannot be inverted")
        return self


def is_scene(folder: Path) -> bool:
    """Whether a build has finished here."""
    return (folder / MANIFEST).is_file()


def is_begun(folder: Path) -> bool:
    """Whether a build has finished or started here."""
    return is_scene(folder) or (folder / _MARKER).exists()


def read(folder: Path) -> Contents:
    manifest = _read_manifest(folder)
    while True:
        try:
            return _contents(folder, manifest)
        except InputError:
            # A rebuild may have replaced the scene, and removed its old arrays, since the manifest was read.
            failed, manifest = manifest, _read_manifest(folder)
            if manifest == failed:
                raise


def _contents(folder: Path, manifest: _Manifest) -> Contents:
    stored, arrays = (
        _read_part(folder, manifest.version, *part)
        for part in (("splats", manifest.splats_sha256), ("field", manifest.field_sha256))
    )
    try:
        means, quats, scales, opacities, sh = (torch.from_numpy(stored[name]) for name in (*_GEOMETRY, "sh"))
        splats = Splats(
            means,
            quats,
            scales,
            opacities,
            sh,
            extras={
                name.removeprefix(_EXTRA): array for name, array in stored.items() if name.startswith(_EXTRA)
            },
            antialiased=manifest.antialiased,
            offset=manifest.offset,
            comments=manifest.comments,
            elements={
                e: {name: stored[f"{e} {name}"] for name in names} for e, names in manifest.elements.items()
            },
        )
        field = KINDS[manifest.field_kind].from_tensors({k: torch.from_numpy(v) for k, v in arrays.items()})
        sha = manifest.things_sha256
        tree = Tree.from_arrays(_read_part(folder, manifest.version, "things", sha)) if sha else None
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder / MANIFEST}: it does not describe the scene's arrays ({error})."
        ) from error
    if not field.fits(len(splats), len(manifest.origin.views)):
        raise InputError(f"{folder / MANIFEST}: its field does not fit its Gaussians, or its list of views.")
    photos = _read_part(folder, manifest.version, "photos", sha) if (sha := manifest.photos_sha256) else {}
    by_view = {manifest.origin.views[int(index)]: file for index, file in photos.items()}
    return Contents(splats, _cameras(manifest), field, manifest.origin, tree, by_view)


def geometry_digest(splats: Splats) -> str:
    return digest({name: getattr(splats, name).numpy() for name in _GEOMETRY})


def stored_geometry(folder: Path) -> object:
    """The `geometry_digest` of the scene that is in the folder now."""
    return _read_versioned(folder).get("geometry_sha256")


def has_splats(folder: Path, splats: Splats) -> bool:
    """Whether the scene has exactly these Gaussians: their shapes, colours, properties and place."""
    manifest = _read_manifest(folder)
    if manifest.version == 1:  # which kept no other elements
        splats = replace(splats, elements={})
    return (
        (manifest.offset, manifest.antialiased) == (splats.offset, splats.antialiased)
        and set(comments.understood(manifest.comments)) <= set(splats.comments)
        and manifest.splats_sha256 == digest(_splat_arrays(splats))
    )


def _splat_arrays(splats: Splats) -> dict[str, np.ndarray]:
    return (
        {name: getattr(splats, name).numpy() for name in (*_GEOMETRY, "sh")}
        | {_EXTRA + name: values for name, values in splats.extras.items()}
        | {f"{e} {name}": values for e, found in splats.elements.items() for name, values in found.items()}
    )


def preview_path(folder: Path, name: str) -> Path:
    """Where a running build saves a picture of its views. An existing scene keeps its own until `write` replaces it."""
    return folder / (_NEXT[name] if is_scene(folder) else name)


def _remove_next_previews(folder: Path) -> None:
    for name in _NEXT.values():
        (folder / name).unlink(missing_ok=True)


def read_header(folder: Path) -> Header:
    manifest = _read_manifest(folder)
    return Header(readable(folder.resolve().name), manifest.origin, _cameras(manifest))


def _cameras(manifest: _Manifest) -> dict[str, Camera]:
    return {
        name: Camera(torch.tensor(c.viewmat).float(), torch.tensor(c.K).float(), c.width, c.height, c.lens)
        for name, c in manifest.cameras.items()
    }


def _read_manifest(folder: Path) -> _Manifest:
    return validated(_Manifest, _read_versioned(folder), folder / MANIFEST)


def _read_versioned(folder: Path) -> dict[str, Any]:
    """The manifest's JSON, if it is one of ours in a version that this release reads."""
    path = folder / MANIFEST
    if not is_scene(folder):
        if (folder / _MARKER).exists():
            raise InputError(f"{folder}: its build has not finished. Run the same build again to resume it.")
        if folder.is_file():
            raise InputError(
                f"{folder}: this is a file. A scene is the folder that `langsplat-st build` makes."
            )
        cause = f"not a scene, for it has no {MANIFEST}" if folder.exists() else "no such scene"
        raise InputError(f"{folder}: {cause}. `langsplat-st build` makes one.")
    data = read_json(path)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path}: this is not a langsplat_st scene.")
    if data.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path}: the scene has format version {data.get('version')}, and this release reads up to {VERSION}. "
            "Upgrade langsplat_st."
        )
    return data


def _part_path(folder: Path, version: int, kind: str, sha256: str) -> Path:
    """Splats would hardly shrink, so they are not compressed."""
    return folder / f"{kind}-{sha256[:16]}.{'safetensors' if kind == 'splats' or version < 4 else 'npz'}"


def _read_part(folder: Path, version: int, kind: str, sha256: str) -> dict[str, np.ndarray]:
    path = _part_path(folder, version, kind, sha256)
    arrays = read_arrays(path)
    if digest(arrays) != sha256:
        raise InputError(f"{path}: the file is damaged, for its contents do not match {MANIFEST}.")
    return arrays


def check_writable(folder: Path) -> None:
    """Refuses anything but a new or empty folder, a scene, or an unfinished build."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file, and a scene is a folder.")
    if is_scene(folder):
        # A damaged manifest of this project's may be replaced. Another program's, or a newer version's, may not.
        if not (folder / _MARKER).exists() or _is_json(folder / MANIFEST):
            _read_versioned(folder)
    elif (
        folder.exists()
        and not (folder / _MARKER).exists()
        and any(p.name != ".DS_Store" for p in folder.iterdir())
    ):
        raise InputError(
            f"{folder}: this folder holds something other than a scene. Choose a new or empty one."
        )


def _is_json(path: Path) -> bool:
    try:
        read_json(path)
    except InputError:
        return False
    return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder and locks out other builds. The lock is released even if the process is killed."""
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    try:
        lock = FileLock(folder / f"{_MARKER}.lock").acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"{folder}: another build is writing to this folder.") from error
    with lock:
        for inner in [folder, *folder.glob("*/"), *folder.glob("poses/*/")]:
            remove_abandoned(inner)
        _remove_next_previews(folder)
        try:
            yield
        finally:
            _remove_next_previews(folder)


def write(folder: Path, contents: Contents) -> None:
    """Replaces the scene in a folder that the caller has locked."""
    splats, field = contents.splats, contents.field
    photos = {str(contents.origin.views.index(view)): file for view, file in contents.photos.items()}
    parts = {
        "splats": _splat_arrays(splats),
        "field": {name: tensor.numpy() for name, tensor in field.tensors().items()},
        **({"things": contents.tree.arrays()} if contents.tree else {}),
        **({"photos": photos} if photos else {}),
    }
    hashes = {kind: digest(arrays) for kind, arrays in parts.items()}
    paths = {kind: _part_path(folder, VERSION, kind, hashes[kind]) for kind in parts}
    for kind, arrays in parts.items():
        write_arrays(paths[kind], arrays)
    manifest = _Manifest(
        format=FORMAT,
        version=VERSION,
        geometry_sha256=geometry_digest(splats),
        splats_sha256=hashes["splats"],
        field_sha256=hashes["field"],
        things_sha256=hashes.get("things"),
        photos_sha256=hashes.get("photos"),
        field_kind=field.kind,
        antialiased=splats.antialiased,
        offset=splats.offset,
        comments=splats.comments,
        elements={element: list(properties) for element, properties in splats.elements.items()},
        origin=contents.origin,
        cameras={
            name: _StoredCamera.model_validate(vars(c) | {"viewmat": c.viewmat.tolist(), "K": c.K.tolist()})
            for name, c in contents.cameras.items()
        },
    )
    is_rebuild = is_scene(folder)
    with edit_log.locked(folder) if is_rebuild else nullcontext(), replacing(folder / MANIFEST) as partial:
        _carry_edits_over(folder, manifest.geometry_sha256, contents)
        partial.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    for name, waiting in _NEXT.items():
        if (folder / waiting).exists():
            (folder / waiting).replace(folder / name)
        elif is_rebuild and contents.origin.coverage is None:
            (folder / name).unlink(missing_ok=True)
    for path in folder.iterdir():
        if _ARRAY_FILE.fullmatch(path.name) and path not in paths.values():
            path.unlink()


def _carry_edits_over(folder: Path, geometry: str, contents: Contents) -> None:
    """Edits name rows of the old splats. If those are being replaced by others of the same capture, they follow."""
    try:
        if (old_geometry := str(stored_geometry(folder))) == geometry:
            return
        count = edit_log.count_for(folder, old_geometry)
        old = read(folder) if count else None
    except InputError:  # there is no scene yet, or a damaged one
        return
    if old and old.origin.coverage is None and have_same_poses(old.cameras, contents.cameras):
        edit_log.carry_over(folder, old.splats, old_geometry, contents.splats, geometry)
    elif old:
        log.warning(
            "The scene's %d edits were made to other splats, so they do not apply. They stay in %s, and apply again "
            "if those splats are built here.",
            count,
            edit_log.FILE,
        )


def have_same_poses(first: Mapping[str, Camera], second: Mapping[str, Camera]) -> bool:
    """Whether most of the views that both have are in the same place."""
    shared = [(camera, second[name]) for name, camera in first.items() if name in second]
    alike = [torch.allclose(one.position, other.position, rtol=1e-4, atol=1e-9) for one, other in shared]
    return 2 * sum(alike) > len(alike)
