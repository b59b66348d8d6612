"""The interface of a language field: features per Gaussian and level, and relevancy maps per text and level.

In shapes, N is the number of Gaussians, D the feature width, Q the number of texts, and 3 the levels.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from langsplat_st.fields.queries import Queries, lerf_relevancy
from langsplat_st.models.masks import LEVELS
from langsplat_st.raster import checks, memory
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility

log = logging.getLogger(__name__)

_SAMPLED = 4096


class Match(NamedTuple):
    """How well a text matches a field, over the whole scene."""

    margin: float  # at the best match: by how much its cosine similarity exceeds that of a non-match
    # Computes [N,3] in [0, 1]: how well each Gaussian matches at each level, relative to the best match.
    heat: Callable[[], Tensor]


def relative_heat(margins: Tensor) -> Tensor:
    """Rescales margins [N,L] to heat in [0, 1], where the best matches get 1.

    A margin of -inf marks a Gaussian with no feature. A heat of 0.5 corresponds to LangSplat's mask threshold.
    """
    known = margins[margins.isfinite()]
    if not len(known):
        return torch.zeros_like(margins)
    best = known.topk(min(10, len(known) // 200 + 1)).values[-1]
    low = (
        known.kthvalue(len(known) // 10 + 1)
        .values.clamp(min=-best.abs() - 0.02)
        .clamp(max=min(0, float(best) - 0.02))
    )
    return ((margins - low) / (best - low)).clamp(0, 1).square()


class LanguageField(ABC):
    """Language features attached to a scene's Gaussians.

    Rendered maps are on the render's device, and all other results on the field's device. Gaussian ids may be passed on
    any device.
    """

    @property
    @abstractmethod
    def kind(self) -> str:
        """Its key in `KINDS`."""

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(**tensors)

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """The tensors that are saved to disk, by name. `from_tensors` is the inverse."""

    def fits(self, gaussians: int, views: int) -> bool:
        """Whether this could be the field of a scene that has so many Gaussians, and was built from so many views."""
        return len(self.covered(LEVELS[0])) == gaussians

    @cached_property
    def device(self) -> torch.device:
        return next(iter(self.tensors().values())).device

    def placed_for(self, device: torch.device) -> Self:
        """The field moved to `device`. It stays where it is if it would take over half of a GPU's free memory."""
        tensors = self.tensors()
        if (
            device.type == "cuda"
            and 2 * sum(t.nbytes for t in tensors.values()) > torch.cuda.mem_get_info(device)[0]
        ):
            log.warning(
                "The language field is too large for %s, so it stays on the CPU. Queries are slower.", device
            )
            return self
        return self.from_tensors({name: tensor.to(device) for name, tensor in tensors.items()})

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def covered(self, level: int) -> Tensor:
        """[N] bool: which Gaussians have a feature."""

    @abstractmethod
    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        """The normalised features of the Gaussians `ids` (None for all), sliced to `channels`.

        A Gaussian with no feature gets zeros.
        """

    def feature_map(self, level: int, render: RenderPass) -> Tensor:
        """The rendered features [H,W,D] of one level."""
        # Blend all channels at once if the Gaussians' features take no more memory than the map itself.
        if render.rows_needed <= render.camera.height * render.camera.width:
            checks.fits_in_memory((render.camera.height, render.camera.width, self.width), render.device)
            return render.blend_lazily(partial(self.features, level))
        image = self._empty_map(render)
        for channels, part in render.blend_in_parts(partial(self.features, level), self.width):
            image[..., channels] = part
        return image

    def blended_relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        """Relevancy maps [Q,3,H,W]: features are rendered and then each pixel is scored, as in LERF and LangSplat."""
        return torch.stack([self._blended_level(level, queries, render) for level in LEVELS], dim=1)

    def _rows(self, values: Tensor, ids: Tensor | None) -> Tensor:
        """The rows `ids` of `values`, or all rows if `ids` is None."""
        return values if ids is None else values.index_select(0, ids.to(self.device))

    def _blended_level(self, level: int, queries: Queries, render: RenderPass) -> Tensor:
        vectors = queries.vectors.to(render.device)
        products = vectors.new_zeros(render.camera.height, render.camera.width, len(vectors))
        squares = torch.zeros_like(products[..., 0])
        for channels, part in render.blend_in_parts(partial(self.features, level), self.width):
            products += part @ vectors[:, channels].T
            squares += torch.linalg.vector_norm(part, dim=-1).square()
        return lerf_relevancy(queries.margins(products / squares.sqrt().clamp(min=1e-12)[..., None])).permute(
            2, 0, 1
        )

    def _empty_map(self, render: RenderPass) -> Tensor:
        shape = (render.camera.height, render.camera.width, self.width)
        checks.fits_in_memory(shape, render.device)
        return memory.empty(shape, render.device)


class ScoredField(LanguageField):
    """A field with no segments, and so with no things. It scores each Gaussian or pixel by itself."""

    @abstractmethod
    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        """Matches the first text of `queries` against the whole scene.

        A field that can only score rendered pixels renders the views of `visibility`.
        """

    def usual_cosine(self, vector: Tensor) -> float:
        """The median cosine of a unit vector [D] with the features of some thousands of Gaussians, at each level."""
        cosines = []
        for level in LEVELS:
            ids = self.covered(level).nonzero()[:, 0]
            cosines.append(self.features(level, ids[:: len(ids) // _SAMPLED + 1]) @ vector)
        return float(torch.cat(cosines).median())

    @abstractmethod
    def similarity(self, gaussian: int, level: int) -> Tensor:
        """[N] in [0, 1]: how strongly each Gaussian belongs to the same object as `gaussian`, at one level."""


def likeness(cosines: Tensor) -> Tensor:
    """Maps cosine similarities [N] with one Gaussian's feature to the [0, 1] scale of `similarity`.

    An identical feature gets 1. The result is 0.5 a quarter of the way from there to the similarity of an unrelated
    feature, which is taken to be the lower quartile of `cosines`.
    """
    usual = cosines.kthvalue(len(cosines) // 4 + 1).values
    return (1 - 2 * (1 - cosines) / (1 - usual).clamp(min=1e-3)).clamp(0, 1)
