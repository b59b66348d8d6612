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
    table = np.empty((element.count, len(names)), dtype)
    _fill(table, element, names)
    return torch.from_numpy(table)


def _fill(table: np.ndarray, element: PlyElement, names: list[str]) -> None:
    if missing := [name for name in names if name not in element or element[name].dtype == object]:
        raise InputError(f"its `{element.name}` element lacks {', '.join(missing)}")
    # A few rows at a time, so that each pass over a column stays in the cache.
    for start in range(0, element.count, 8192):
        rows = np.asarray(element.data[start : start + 8192])
        for i, name in enumerate(names):
            table[start : start + 8192, i] = rows[name]


def harmonics(dc: Tensor, element: PlyElement | None) -> Tensor:
    """[N,K,3], from the degree-0 coefficients [N,3] and an element's `f_rest` properties.

    Files hold all the red coefficients, then the green, then the blue.
    """
    count = 0 if element is None else sum(prop.name.startswith("f_rest_") for prop in element.properties)
    if count not in _HIGHER_HARMONICS:
        raise InputError(f"it has {count} f_rest properties, and harmonics come as 9, 24, 45 or 72")
    sh = torch.empty(len(dc), 1 + count // 3, 3, dtype=torch.float32)
    sh[:, 0] = dc
    if element is not None:  # filled in place, because these are most of a file
        for channel in range(3):
            names = numbered("f_rest", count)[channel * count // 3 :][: count // 3]
            _fill(sh.numpy()[:, 1:, channel], element, names)
    return sh
