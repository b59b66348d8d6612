"""What a scene's own cameras see, from small id buffers: which Gaussians are on the outside, and from where."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.renderer import Renderer

_MOST_VIEWS, _SIDE, _SPP = 32, 128, 4
_EDGE = 2  # pixels: a thing that reaches this close to a picture's edge is cut off by it


class Survey:
    def __init__(self, renderer: Renderer, cameras: Mapping[str, Camera], favourites: Sequence[str]) -> None:
        """Uses the favourites if there are any, thinned evenly if there are many."""
        names = list(favourites or cameras)
        names = [names[round(i)] for i in np.linspace(0, len(names) - 1, min(len(names), _MOST_VIEWS))]
        self.renderer, self.cameras = renderer, {name: cameras[name].reduced(_SIDE) for name in names}
        self.ids = {name: renderer.ids(camera, _SPP, seed=0).cpu() for name, camera in self.cameras.items()}
        winners = torch.cat([ids[ids >= 0] for ids in self.ids.values()])
        self.wins = winners.bincount(minlength=len(renderer.splats)).int()  # [N]: samples, in all the views

    def best_view(self, gaussians: Tensor) -> str:
        """The one that shows them largest without cutting them off."""
        members = torch.zeros(len(self.wins) + 1, dtype=torch.bool).index_fill_(0, gaussians, True)

        def worth(name: str) -> float:
            shown = members[self.ids[name][0]]
            cut_off = shown.sum() - shown[_EDGE:-_EDGE, _EDGE:-_EDGE].sum() > 0.01 * shown.sum()
            return float(shown.float().mean()) * (0.3 if cut_off else 1)

        return max(self.ids, key=worth)
