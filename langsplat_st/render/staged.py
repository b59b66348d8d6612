"""Renders a scene whose holes have been filled with made-up Gaussians."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from langsplat_st.geometry import Camera, Splats
from langsplat_st.render.renderer import Renderer, Winners


class StagedRenderer(Renderer):
    """Draws more Gaussians than its `splats`. Each further one stands for one of those, its *source*.

    Ids are those of sources, and a made-up Gaussian has its source's value. So callers deal only with the scene's own
    rows, and a filled floor answers to "floor".
    """

    def __init__(self, like: Renderer, splats: Splats, whole: Callable[[], tuple[Renderer, Tensor]]) -> None:
        """`whole` gives a renderer of all M Gaussians, and their sources [M]. It is not called before a frame."""
        self.splats, self.device, self._whole = splats, like.device, whole
        self._options, self._kept = like._options, None

    @property
    def plain(self) -> Renderer:
        plain = copy.copy(self._whole()[0])
        plain._options = self._options
        return plain

    def for_plain(self, rows: Tensor) -> Tensor:
        return rows[self._whole()[1].to(rows.device)]

    def ids(self, camera: Camera, spp: int = 1, seed: int | None = 0) -> Tensor:
        ids = self.plain.ids(camera, spp, seed)
        return torch.where(ids >= 0, self._whole()[1][ids], -1).int()

    def winners(self, camera: Camera, spp: int, seed: int | None, resolve: bool = False) -> Winners:
        winners = self.plain.winners(camera, spp, seed, resolve)
        return winners._replace(ids=self._whole()[1][winners.ids])

    def _blend(
        self, rows: Tensor | str, camera: Camera, spp: int | None, seed: int | None, resolve: bool
    ) -> tuple[Tensor, Tensor]:
        return self.plain._blend(
            self.for_plain(rows) if isinstance(rows, Tensor) else rows, camera, spp, seed, resolve
        )
