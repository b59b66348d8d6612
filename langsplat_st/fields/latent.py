"""LangSplat's field: a few latent numbers for each Gaussian and level, and a network that decodes them.

The decoder is not linear, so maps blend the latents first and decode each pixel after.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, linear, normalize

from langsplat_st.fields.base import Match, ScoredField, likeness, relative_heat
from langsplat_st.fields.queries import Queries, lerf_margin, lerf_relevancy
from langsplat_st.models.masks import LEVELS
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility


def _in_chunks(rows: Tensor) -> tuple[Tensor, ...]:
    """Splits rows for decoding, so that a whole frame of full-width features is held only when a caller wants it."""
    return rows.split(131_072 if rows.is_cuda else 8192)


@dataclass(frozen=True, eq=False)
class LatentField(ScoredField):
    latents: Tensor  # [3,N,d]: unit length, or zero
    decoder: list[tuple[Tensor, Tensor]]  # each linear layer's weight and bias, with a ReLU between layers

    kind = "latent"

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        layers = range(len(tensors) // 2)
        return cls(tensors["latents"], [(tensors[f"weight.{i}"], tensors[f"bias.{i}"]) for i in layers])

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"latents": self.latents}
        for i, (weight, bias) in enumerate(self.decoder):
            tensors |= {f"weight.{i}": weight, f"bias.{i}": bias}
        return tensors

    @property
    def width(self) -> int:
        return len(self.decoder[-1][1])

    def covered(self, level: int) -> Tensor:
        return self.latents[level - 1].any(1)

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        latents = self._rows(self.latents[level - 1], ids)
        rows = latents.new_empty(len(latents), len(range(self.width)[channels]))
        for part, decoded in zip(_in_chunks(rows), self._decoded(latents), strict=True):
            part.copy_(decoded[:, channels])
        return rows.mul_(latents.any(1, keepdim=True))

    def feature_map(self, level: int, render: RenderPass) -> Tensor:
        image, latents = self._empty_map(render), render.blend(self.latents[level - 1]).flatten(0, 1)
        for part, decoded in zip(_in_chunks(image.flatten(0, 1)), self._decoded(latents), strict=True):
            part.copy_(decoded)
        return image

    def blended_relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        latents = render.blend(self.latents.permute(1, 0, 2).flatten(1)).view(-1, self.latents.shape[2])
        vectors = queries.vectors.to(render.device)
        maps = torch.cat(
            [lerf_relevancy(queries.margins(part @ vectors.T)) for part in self._decoded(latents)]
        )
        return maps.view(render.camera.height, render.camera.width, len(LEVELS), -1).permute(3, 2, 0, 1)

    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        """Scores rendered pixels, and gives each Gaussian the mean margin of the samples in which it is visible."""
        best = -1.0
        sums, wins = torch.zeros(len(visibility.wins), len(LEVELS)), torch.zeros(len(visibility.wins), 1)
        for name, camera in visibility.cameras.items():
            ids = visibility.ids[name].flatten(1)
            margins = lerf_margin(
                self.blended_relevancy(queries, RenderPass(visibility.renderer, camera, None, None))[0].cpu()
            )
            margins = torch.where((ids >= 0).any(0).view(margins.shape[1:]), margins, -1)
            best = max(best, float(avg_pool2d(margins, 2, 1, ceil_mode=True).max()))
            for plane in ids:
                sums.index_add_(0, plane[plane >= 0], margins.flatten(1).T[plane >= 0])
                wins[:, 0] += plane[plane >= 0].bincount(minlength=len(wins))
        return Match(best, lambda: relative_heat(torch.where(wins > 0, sums / wins, -torch.inf)))

    def similarity(self, gaussian: int, level: int) -> Tensor:
        return likeness(self.latents[level - 1] @ self.latents[level - 1, gaussian])

    def _decoded(self, latents: Tensor) -> Iterator[Tensor]:
        layers = [(weight.to(latents.device), bias.to(latents.device)) for weight, bias in self.decoder]
        for x in _in_chunks(latents):
            for i, layer in enumerate(layers):
                x = linear(x.relu_() if i else x, *layer)
            yield normalize(x)
