"""The masks and embeddings that LangSplat's preprocessing leaves in a capture."""

from pathlib import PurePosixPath

import numpy as np
import torch
from torch import Tensor

from langsplat_st.capture.capture import Capture
from langsplat_st.geometry import Camera
from langsplat_st.support.errors import InputError
from langsplat_st.support.npy import read_npy


class LanguageFeatures:
    def __init__(self, capture: Capture) -> None:
        self.folder = capture.folder / "language_features"
        # LangSplat names a view's feature files after the photo's file name, up to its first dot.
        stems = {view: PurePosixPath(view).name.partition(".")[0] for view in capture.photos}
        self._stems = {
            view: stem for view, stem in stems.items() if (self.folder / f"{stem}_f.npy").is_file()
        }
        if len(set(self._stems.values())) < len(self._stems):
            raise InputError(
                f"{self.folder}: several photos have the same name up to the first dot, so they share files here."
            )

    @property
    def views(self) -> list[str]:
        return list(self._stems)

    @property
    def width(self) -> int:
        return read_npy(self.folder / f"{self._stems[self.views[0]]}_f.npy", ("M", "D")).shape[1]

    def read(self, view: str, camera: Camera) -> tuple[Tensor, Tensor]:
        """A view's index maps [3,H,W], resampled to the camera's pixels, and its normalised embeddings [M,D].

        At each level, a pixel holds the embedding row of its mask, or -1 if it has no mask.
        """
        path = self.folder / f"{self._stems[view]}_s.npy"
        planes = read_npy(path, (4, "H", "W"))[1:]  # plane 0 mixes the three levels, and is not used
        embeddings = read_npy(self.folder / f"{self._stems[view]}_f.npy", ("M", self.width))
        height, width = planes.shape[1:]
        if not camera.has_shape_of(width, height):
            raise InputError(
                f"{path}: it is {width}x{height}, but its photo is {camera.width}x{camera.height}."
            )
        if not -1 <= planes.min() <= planes.max() < len(embeddings) or not np.isfinite(embeddings).all():
            raise InputError(
                f"{path}: it does not match the {len(embeddings)} embeddings of its _f.npy, or some are NaN."
            )
        places = camera.in_photo(camera.pixel_centres()) * torch.tensor(
            [width / camera.width, height / camera.height]
        )
        x, y = places.long().unbind(-1)
        rows = torch.from_numpy(np.array(planes, np.int64))[:, y.clamp(0, height - 1), x.clamp(0, width - 1)]
        return rows, torch.nn.functional.normalize(torch.from_numpy(np.array(embeddings, np.float32)))
