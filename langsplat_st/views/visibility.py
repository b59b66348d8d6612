"""Finds which Gaussians a scene's cameras can see, to tell an object's surface from its hidden interior."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.render.renderer import Renderer

_SIDE, _SPP = 128, 4
_EDGE = 2  # pixels: a thing that reaches this close to a picture's edge counts as cut off by it


class SceneVisibility:
    """Small id buffers from the scene's views. They are rendered when they are first needed."""

    def __init__(
        self, renderer: Renderer, cameras: Mapping[str, Camera], preferred: Sequence[str], most: int
    ) -> None:
        """Uses the `preferred` views if there are any, and an evenly spaced subset if there are more than `most`."""
        names = list(preferred or cameras)
        names = [names[round(i)] for i in np.linspace(0, len(names) - 1, min(len(names), most))]
        self.renderer, self.cameras = renderer, {name: cameras[name].reduced(_SIDE) for name in names}

    @cached_property
    def ids(self) -> dict[str, Tensor]:
        """Each view's id buffer [S,H,W], on the CPU."""
        return {name: self.renderer.ids(camera, _SPP, seed=0).cpu() for name, camera in self.cameras.items()}

    @cached_property
    def wins(self) -> Tensor:
        """[N]: the number of samples that see each Gaussian, summed over all the views."""
        winners = torch.cat([ids[ids >= 0] for ids in self.ids.values()])
        return winners.bincount(minlength=len(self.renderer.splats)).int()

    def best_view(self, gaussians: Tensor) -> str:
        """Returns the view in which these Gaussians cover the most area. A view that crops them is penalised."""
        whole, at_edge = self._areas[gaussians.numpy()].sum(axis=0).reshape(-1, 2).T
        return list(self.ids)[np.where(at_edge > 0.01 * whole, 0.3 * whole, whole).argmax()]

    @cached_property
    def _areas(self) -> sparse.csr_array:
        """[N,2V]: for each view, the fraction of it that a Gaussian wins, and the same for its edge alone."""
        rows, columns, areas = [], [], []
        for view, buffer in enumerate(self.ids.values()):
            ids, edge = buffer[0].numpy(), buffer[0].numpy().copy()
            edge[_EDGE:-_EDGE, _EDGE:-_EDGE] = -1
            for column, some in enumerate((ids, edge), 2 * view):
                winners, counts = np.unique(some[some >= 0], return_counts=True)
                rows.append(winners)
                columns.append(np.full(len(winners), column, np.int32))
                areas.append(counts / ids.size)
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array(
            (np.concatenate(areas), places), (len(self.renderer.splats), 2 * len(self.ids))
        )
