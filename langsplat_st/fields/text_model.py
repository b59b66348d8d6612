"""The text model that a scene was built with."""

from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

import torch

from langsplat_st.models.embedder import Embedder
from langsplat_st.models.model_files import ModelId
from langsplat_st.support.errors import InputError

_loaded: WeakValueDictionary[tuple, Embedder] = WeakValueDictionary()  # open scenes share one copy of a model


class TextModel:
    """Finds the model when it is first needed, so that a scene can be drawn without it."""

    def __init__(
        self, built_with: ModelId | None, width: int, device: torch.device, location: str | None
    ) -> None:
        """`width` is the field's feature width. `location` overrides the model name or path that the scene records."""
        self._built_with, self._width, self._device, self.location = built_with, width, device, location

    @property
    def exists(self) -> bool:
        return self._built_with is not None

    @cached_property
    def embedder(self) -> Embedder:
        if (built_with := self._built_with) is None:
            raise InputError(
                "This scene's features came with no model, so it cannot be asked with a text or a picture. Click "
                "something in the app, or call scene.query(vector=...) in Python."
            )
        name, revision = (self.location, None) if self.location else (built_with.name, built_with.revision)
        if not self.location and revision is None and not Path(name).exists():
            raise InputError(
                f"{name}: the scene's text model is no longer here. Give its place with `embedder`."
            )
        key = (name, revision, built_with.sha256, self._device)
        embedder = _loaded[key] = _loaded.get(key) or Embedder(name, self._device, revision)
        if built_with.sha256 not in (None, embedder.id.sha256) or embedder.width != self._width:
            raise InputError(
                f"{name}: these are not the weights that the scene was built with ({built_with.name}), "
                "so their scores would mean nothing."
            )
        return embedder
