"""Takes a PLY element's properties by name, whatever their order, type and byte order."""

import numpy as np
import torch
from plyfile import PlyElement
from torch import Tensor

from langsplat_st.support.errors import InputError

_HIGHER_HARMONICS = (0, 9, 24, 45, 72)  # f_rest properties at degrees 0 to 4


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i}" for i in range(count)]


def columns(element: PlyElement, names: list[str], dtype: type[np.generic] = np.float32) -> Tensor:
    """Returns the named properties as a tensor [rows, len(names)]."""
    if missing := [name for name in names if name not in element or element[name].dtype == object]:
        raise InputError(f"its `{element.name}` element lacks {', '.join(missing)}")
    table = np.empty((element.count, len(names)), dtype)
    # A few rows at a time, so that each pass over a column stays in the cache.
    for start in range(0, element.count, 8192):
        rows = np.asarray(element.data[start : start + 8192])
        for i, name in enumerate(names):
            table[start : start + 8192, i] = rows[name]
    return torch.from_numpy(table)


def higher_harmonics(element: PlyElement) -> Tensor:
    """Returns the `f_rest` properties as [N,K-1,3]. Files store all red coefficients, then green, then blue."""
    count = sum(prop.name.startswith("f_rest_") for prop in element.properties)
    if count not in _HIGHER_HARMONICS:
        raise InputError(f"it has {count} f_rest properties, and harmonics come as 9, 24, 45 or 72")
    return columns(element, numbered("f_rest", count)).view(element.count, 3, count // 3).mT
