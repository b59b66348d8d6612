"""Scenes whose field some other tool made: a LangSplat model, or a feature for each Gaussian."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from langsplat_st.build.settings import Settings, load_settings
from langsplat_st.errors import InputError
from langsplat_st.formats.langsplat import model_folder
from langsplat_st.formats.npy import read_npy
from langsplat_st.geometry.camera import Camera, intrinsics
from langsplat_st.geometry.splats import Splats
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.fields import DenseField, LatentField
from langsplat_st.language.langsplat.latents import unit
from langsplat_st.language.model_files import ModelId
from langsplat_st.scene_folder import Contents, Origin

_LANGSPLAT_WIDTH = 512
_ROWS_AT_ONCE = 65_536


def text_model(name: str | None, width: int, features: Path) -> ModelId:
    """The model that ready features belong to. No file records it, so by default it is LangSplat's.

    That one is only named here, and is downloaded at the first query.
    """
    if name is None and width == _LANGSPLAT_WIDTH:
        return ModelId(load_settings("langsplat").embedder.model, "main", None)
    if name is None:
        raise InputError(
            f"{features}: these features are {width} wide, so they are not from LangSplat's CLIP. "
            "Name their model with --model."
        )
    embedder = Embedder(name, torch.device("cpu"))
    if embedder.width != width:
        raise InputError(
            f"{features}: these features are {width} wide, but those of {name} are {embedder.width}."
        )
    return embedder.id


def from_langsplat(folder: Path, autoencoder: Path | None, model: str | None, settings: Settings) -> Contents:
    loaded = model_folder.read_model(folder, autoencoder)
    field = LatentField(unit(loaded.latents).nan_to_num(), loaded.decoder)
    origin = Origin(
        source=loaded.name,
        embedder=text_model(model, field.width, folder),
        settings=settings.model_dump(mode="json", include={"scoring"}),
        views=[name for name in loaded.cameras if name not in loaded.held_out],
        held_out=loaded.held_out,
        near_plane=model_folder.NEAR_PLANE,
    )
    return Contents(loaded.splats, loaded.cameras, field, origin)


def from_features(
    name: str, splats: Splats, cameras: dict[str, Camera], file: Path, model: str | None, settings: Settings
) -> Contents:
    """Rows are scaled to unit length. One with a NaN means "no feature", as a zero one does."""
    if model is None:
        raise InputError(f"{file}: name the open_clip model that these features belong to, with --model.")
    stored = read_npy(file, (len(splats), "D"))
    embedder = text_model(model, stored.shape[1], file)
    rows = torch.empty(stored.shape, dtype=torch.float16 if stored.itemsize <= 2 else torch.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = torch.from_numpy(np.array(stored[first : first + _ROWS_AT_ONCE], np.float32))
        rows[first : first + _ROWS_AT_ONCE] = normalize(
            torch.where(part.isfinite().all(1, keepdim=True), part, 0)
        )
    if not rows.any():
        raise InputError(f"{file}: every row is zero or NaN.")
    origin = Origin(
        source=name, embedder=embedder, settings=settings.model_dump(mode="json", include={"scoring"})
    )
    return Contents(splats, cameras, DenseField(rows), origin)


def cameras_around(splats: Splats) -> dict[str, Camera]:
    """For splats that came with no cameras: six, named for the side of the scene that each stands on."""
    means = splats.means[splats.means.isfinite().all(1)]
    centre = means.median(0).values
    radius = float((means - centre).norm(dim=1).kthvalue(max(1, round(0.9 * len(means)))).values) or 1.0
    cameras = {}
    for axis, letter in enumerate("xyz"):
        for sign, word in ((1, "plus"), (-1, "minus")):
            forward = -sign * torch.eye(3)[axis]
            down = torch.tensor([0.0, 0, 1] if letter == "y" else [0.0, 1, 0])
            viewmat = torch.eye(4)
            viewmat[:3, :3] = torch.stack([torch.linalg.cross(down, forward), down, forward])
            viewmat[:3, 3] = -viewmat[:3, :3] @ (centre - 2.5 * radius * forward)
            cameras[f"{word}_{letter}"] = Camera(viewmat, intrinsics(600, 600, 400, 300), 800, 600)
    return cameras
