"""A ready feature for each Gaussian, from some other tool. The three levels are the same."""

from dataclasses import dataclass

from torch import Tensor

from langsplat_st.language.fields.base import Field
from langsplat_st.language.masks import LEVELS
from langsplat_st.language.queries import Queries
from langsplat_st.renderer import Shot


@dataclass(frozen=True, eq=False)
class DenseField(Field):
    rows: Tensor  # [N,D], float16 or float32: unit length, or zero

    kind = "dense"

    def tensors(self) -> dict[str, Tensor]:
        return {"rows": self.rows}

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def covered(self, level: int) -> Tensor:
        return self.rows.any(1)

    def features(self, level: int, ids: Tensor | None = None, channels: slice = slice(None)) -> Tensor:
        return self.rows[slice(None) if ids is None else ids, channels].float()

    def blended_relevancy(self, queries: Queries, shot: Shot) -> Tensor:
        return self._blended_level(LEVELS[0], queries, shot)[:, None].repeat(1, len(LEVELS), 1, 1)
