"""What every field offers: a feature for each Gaussian and level, and a relevancy map for each text and level."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from langsplat_st.fields.queries import Queries, lerf_relevancy
from langsplat_st.models.masks import LEVELS
from langsplat_st.raster import checks, memory
from langsplat_st.render.render_pass import RenderPass
from langsplat_st.views.visibility import SceneVisibility

log = logging.getLogger(__name__)


class Match(NamedTuple):
    """What a field makes of a text, in the whole scene."""

    margin: float  # by how much the text's cosine beats the negatives', where it fits best
    heat: Callable[[], Tensor]  # [N,3] in [0, 1]: how well each Gaussian fits at each level, against the best
    view: int | None = None  # which of the build's views showed that, if it is known


def relative_heat(margins: Tensor) -> Tensor:
    """From margins [N,L], which are -inf where nothing is known. A half is where LangSplat cuts its masks."""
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
    """Maps are on the device of their render. Every other result is on the field's own, and ids may be on any."""

    kind: ClassVar[str]
    is_relative: ClassVar[bool] = False  # whether its maps give 1 to the best match, however poor that is

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(**tensors)

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """What is stored of it."""

    @cached_property
    def device(self) -> torch.device:
        return next(iter(self.tensors().values())).device

    def placed_for(self, device: torch.device) -> Self:
        """The field on a GPU, unless it would take over half of the memory that is free there."""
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
        """Some channels of the unit features of some Gaussians; zero for those that have none."""

    def feature_map(self, level: int, render: RenderPass) -> Tensor:
        """[H,W,D]."""
        if (
            render.rows_needed <= render.camera.height * render.camera.width
        ):  # the rows are no larger than the map
            checks.fits_in_memory((render.camera.height, render.camera.width, self.width), render.device)
            return render.blend_lazily(partial(self.features, level))
        image = self._empty_map(render)
        for channels, part in render.blend_in_parts(partial(self.features, level), self.width):
            image[..., channels] = part
        return image

    def relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        """[Q,3,H,W] in [0, 1], in the way that suits the field."""
        return self.blended_relevancy(queries, render)

    def blended_relevancy(self, queries: Queries, render: RenderPass) -> Tensor:
        """[Q,3,H,W]: features blended first and scored after, as in LERF and LangSplat."""
        return torch.stack([self._blended_level(level, queries, render) for level in LEVELS], dim=1)

    @abstractmethod
    def match(self, queries: Queries, visibility: SceneVisibility) -> Match:
        """Of the first text. A field that knows nothing until it is rendered looks through the visibility."""

    @abstractmethod
    def similarity(self, gaussian: int, level: int) -> Tensor:
        """[N] in [0, 1]: how far each Gaussian is part of the same thing as this one."""

    def similarities(self, gaussian: int) -> Tensor:
        """[N,3]: `similarity` at each level."""
        return torch.stack([self.similarity(gaussian, level) for level in LEVELS], dim=1)

    def contrast(self, heat: Tensor) -> Tensor:
        """A relevancy map for the eye. LERF's relevancy stays near a half, so the top half of its range is spread."""
        return (2 * (heat - heat.min()) / (heat.max() - heat.min() + 1e-9) - 1).clamp(0, 1)

    def _rows(self, values: Tensor, ids: Tensor | None) -> Tensor:
        """Those of some Gaussians, or all for None."""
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


def likeness(cosines: Tensor) -> Tensor:
    """For `similarity`: a half is a quarter of the way from the same feature to the scene's usual one."""
    usual = cosines.kthvalue(len(cosines) // 4 + 1).values
    return (1 - 2 * (1 - cosines) / (1 - usual).clamp(min=1e-3)).clamp(0, 1)
