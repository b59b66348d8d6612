"""Keeps each view's masks and embeddings as they finish, so that a killed build resumes."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from langsplat_st.build.settings import Settings
from langsplat_st.errors import InputError
from langsplat_st.formats.arrays import digest, read_arrays, write_arrays
from langsplat_st.language.embedder import Embedder
from langsplat_st.language.masks import Masks
from langsplat_st.language.segmenter import Segmenter

_RECIPE = 1  # raise it when the same picture, model and settings would give other masks or embeddings
_SEGMENTING_SHARE = 0.35  # of a view's time


class ViewCache:
    """A file's name is a hash of all that went into it, so a changed input is never served stale."""

    def __init__(self, scene: Path, settings: Settings, segmenter: Segmenter, embedder: Embedder) -> None:
        self._folder, self._settings = scene / "views", settings
        self._segmenter, self._embedder = segmenter, embedder

    def describe(self, pixels: Tensor, report: Callable[[float], None]) -> tuple[Masks, Tensor]:
        """The masks of a picture, and their embeddings [M,D]."""

        def segment() -> dict[str, np.ndarray]:
            found = self._segmenter.segment(pixels, lambda done: report(_SEGMENTING_SHARE * done))
            return {"pixels": np.packbits(found.pixels.numpy(), axis=-1), "levels": found.levels.numpy()}

        def embed() -> dict[str, np.ndarray]:
            embeddings = self._embedder.embed_masks(
                pixels,
                masks.pixels,
                self._settings.embedder.context,
                lambda done: report(_SEGMENTING_SHARE + (1 - _SEGMENTING_SHARE) * done),
            )
            return {"embeddings": embeddings.numpy()}

        picture = digest({"pixels": pixels.numpy()})
        recipe = self._settings.segmenter.model_dump(exclude={"model"})
        stored = self._cached("masks", [picture, self._segmenter.id.sha256, recipe], segment)
        unpacked = np.unpackbits(stored["pixels"], axis=-1, count=pixels.shape[1]).view(bool)
        masks = Masks(torch.from_numpy(unpacked), torch.from_numpy(stored["levels"]))
        if len(masks.pixels) == 0:
            return masks, torch.empty(0, 0)
        recipe = self._settings.embedder.model_dump(exclude={"model"})
        stored = self._cached(
            "embeddings", [picture, digest(stored), self._embedder.id.sha256, recipe], embed
        )
        return masks, torch.from_numpy(stored["embeddings"])

    def _cached(
        self, kind: str, inputs: list[object], compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        key = hashlib.sha256(json.dumps([_RECIPE, *inputs], sort_keys=True).encode()).hexdigest()
        path = self._folder / f"{kind}-{key[:24]}.safetensors"
        try:
            return read_arrays(path)
        except InputError:  # not made yet, or damaged since
            arrays = compute()
            write_arrays(path, arrays)
            return arrays
