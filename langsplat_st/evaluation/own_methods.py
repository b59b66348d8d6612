"""A user's own method of making heatmaps, to be scored beside ours."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from langsplat_st.geometry import Camera
from langsplat_st.scene import Scene
from langsplat_st.support.errors import InputError

Functions = Mapping[str, Callable[..., Any]]


def checked(methods: Functions | None, taken: list[str]) -> Functions:
    """`taken` are the names of the other rows of the table."""
    if methods is None:
        return {}
    if not isinstance(methods, Mapping) or not all(
        isinstance(name, str) and name.strip() and callable(function) for name, function in methods.items()
    ):
        raise InputError('`methods` must give each function a name, such as {"mine": heatmap_of}.')
    if same := set(methods) & set(taken):
        raise InputError(f"`methods` has the name {same.pop()!r}, which is that of another row.")
    return dict(methods)


def maps_of(
    name: str, function: Callable[..., Any], scene: Scene, texts: list[str], camera: Camera
) -> list[Tensor]:
    """Calls the function for each text, and returns its maps as [L,H,W]."""
    extras = {"scene": scene} if "scene" in inspect.signature(function).parameters else {}
    size, maps = (camera.height, camera.width), []
    for text in texts:
        given = function(text, camera, **extras)
        shape = tuple(getattr(given, "shape", ()))
        if shape[-2:] != size or len(shape) > 3 or not all(shape):
            raise InputError(
                f"The method {name!r} must return an array of the camera's size, {list(size)}, or several such "
                f"levels. For {text!r} it returned {list(shape) or type(given).__name__}."
            )
        values = given.detach() if isinstance(given, Tensor) else torch.from_numpy(given.copy())
        maps.append(values.cpu().float().reshape(-1, *size))
    return maps
