"""The other properties of a version 3 SOG, which it calls blind data. They are packed into the bytes of images."""

import re
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from langsplat_st.support.errors import InputError

_BYTES = {"u8": 1, "u16": 2, "u24": 3, "u32": 4, "f16": 2, "f32": 4, "unorm8": 1, "unorm16": 2}


class _Property(BaseModel):
    name: str
    type: Annotated[str, Field(pattern=f"^({'|'.join(_BYTES)})$")]
    range: tuple[FiniteFloat, FiniteFloat] = (0, 1)  # of the unorm types


class ExtraImage(BaseModel):
    files: tuple[str]
    fields: list[_Property]

    def properties(self, texels: np.ndarray) -> dict[str, np.ndarray]:
        """Each property [N], from the image's uint8 [N,4]. They follow one another, with the low byte first."""
        found, first = {}, 0
        for field in self.fields:
            size = _BYTES[field.type]
            if first + size > 4:
                raise InputError(f"the property {field.name} does not fit in {self.files[0]}")
            words = np.pad(texels[:, first : first + size], ((0, 0), (0, 4 - size))).view("<u4")[:, 0]
            found[re.sub("[^!-~]", "_", field.name) or "_"] = _decoded(
                words, field
            )  # a name that a PLY can hold
            first += size
        return found


def _decoded(words: np.ndarray, field: _Property) -> np.ndarray:
    size, (low, high) = _BYTES[field.type], field.range
    if field.type.startswith("unorm"):
        return (low + (high - low) * (words / (256**size - 1))).astype(np.float32)
    if field.type.startswith("f"):
        return words.astype(f"u{size}").view(f"f{size}").astype(np.float32)
    return words
