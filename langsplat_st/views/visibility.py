"""Finds which Gaussians a scene's cameras can see, to tell an object's surface from its hidden interior."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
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

    def seen_near(self, centre: Tensor, radius: float) -> Tensor:
        """The ids of the Gaussians that some view sees, within a distance of a point."""
        ids, means = self._seen
        first, last = torch.searchsorted(means[0], centre[0] + torch.tensor([-radius, radius])).tolist()
        return ids[first:last][(means[:, first:last] - centre[:, None]).square().sum(0) < radius**2]

    @cached_property
    def _seen(self) -> tuple[Tensor, Tensor]:
        """The ids [P] and the means [3,P] of the Gaussians that are seen, in order of x."""
        ids = self.wins.nonzero()[:, 0]
        ids = ids[self.renderer.splats.means[ids, 0].argsort(stable=True)]
        return ids, self.renderer.splats.means[ids].T.contiguous()

    def best_view(self, gaussians: Tensor) -> str:
        """Returns the view in which these Gaussians cover the most area. A view that crops them is penalised."""
        members = torch.zeros(len(self.wins) + 1, dtype=torch.bool).index_fill_(0, gaussians, True)

        def merit(name: str) -> float:
            shown = members[self.ids[name][0]]
            cut_off = shown.sum() - shown[_EDGE:-_EDGE, _EDGE:-_EDGE].sum() > 0.01 * shown.sum()
            return float(shown.float().mean()) * (0.3 if cut_off else 1)

        return max(self.ids, key=merit)
