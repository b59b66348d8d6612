"""Scenes whose field some other tool made: a LangSplat model, or a feature for each Gaussian."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from langsplat_st.building.langsplat import model_folder
from langsplat_st.building.langsplat.latents import unit
from langsplat_st.building.model_jobs import find_embedder
from langsplat_st.building.pipeline import Source
from langsplat_st.building.settings import Settings, load_settings
from langsplat_st.fields import DenseField, LatentField
from langsplat_st.models.masks import LEVELS
from langsplat_st.models.model_files import ModelId
from langsplat_st.scene.storage import Contents, Origin
from langsplat_st.support.errors import InputError
from langsplat_st.support.npy import read_npy

_LANGSPLAT_WIDTH = 512
_ROWS_AT_ONCE = 65_536


def text_model(name: str | None, width: int, features: Path) -> ModelId:
    """Identifies the model that made precomputed features, and checks that its width is theirs.

    No file records the model, so without `name` it is taken to be LangSplat's CLIP. That default is recorded by name
    only, and downloaded at the first query.
    """
    if name is None and width == _LANGSPLAT_WIDTH:
        return ModelId(load_settings("langsplat").embedder.model, "main", None)
    if name is None:
        raise InputError(
            f"{features}: these features are {width} wide, so they are not from LangSplat's CLIP. "
            "Name their model with `model`."
        )
    embedder, its_width, _ = find_embedder(name)
    if its_width != width:
        raise InputError(f"{features}: these features are {width} wide, but those of {name} are {its_width}.")
    return embedder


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
        is_trained=False,
    )
    return Contents(loaded.splats, loaded.cameras, field, origin)


def from_features(source: Source, file: Path, model: str | None, settings: Settings) -> Contents:
    """A scene from a .npy file [N,D] or [3,N,D]. Rows are normalised; a zero or non-finite row means "no feature"."""
    count = len(source.splats)
    stored = read_npy(file, (count, "D"), (len(LEVELS), count, "D"))
    embedder = None if model is None else text_model(model, stored.shape[-1], file)
    rows = torch.empty(stored.shape, dtype=torch.float16 if stored.itemsize <= 2 else torch.float32)
    for first in range(0, count, _ROWS_AT_ONCE):
        some = np.s_[..., first : first + _ROWS_AT_ONCE, :]
        part = torch.from_numpy(np.array(stored[some], np.float32))
        rows[some] = normalize(torch.where(part.isfinite().all(-1, keepdim=True), part, 0), dim=-1)
    if not rows.any():
        raise InputError(f"{file}: every row is zero or NaN.")
    if count > 1 and torch.equal(*rows.aminmax(dim=-2)):
        raise InputError(
            f"{file}: every row is the same, so every query would get the same answer everywhere."
        )
    origin = Origin(
        embedder=embedder,
        settings=settings.model_dump(mode="json", include={"scoring"}),
        **source.record(),
    )
    return Contents(source.splats, source.cameras, DenseField(rows), origin)
