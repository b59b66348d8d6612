"""Checks the rasterizer's arguments, so that the kernels can trust every pointer and size."""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from langsplat_st.raster.stages import DEPTHS, Frustum, Gaussians, Order, Sampling, Seed
from langsplat_st.support.errors import InputError
from langsplat_st.support.memory import memory_limit

MAX_SIDE = 32_768  # a pixel's random key packs x and y into 16 bits each
MAX_SPP = 65_536  # float32 sums of more samples would round by as much as their noise
MAX_SH_DEGREE = 4
_MAX_FLOAT32 = 3.4e38  # the kernels take their limits as float32
RENDER_MODES = ("RGB", "D", "ED", "RGB+D", "RGB+ED")
RASTERIZE_MODES = ("classic", "antialiased")

# gsplat's tuning options do not change the image and are ignored. Its other options are accepted only at their
# defaults.
_GSPLAT_HINTS = ("tile_size", "channel_chunk", "segmented")
_GSPLAT_DEFAULTS: dict[str, Any] = {
    "camera_model": "pinhole",
    **dict.fromkeys(("sparse_grad", "distributed", "with_ut", "with_eval3d"), False),
    **dict.fromkeys(("covars", "radial_coeffs", "tangential_coeffs", "thin_prism_coeffs"), None),
    **dict.fromkeys(("ftheta_coeffs", "viewmats_rs"), None),
}


def gsplat_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _GSPLAT_HINTS:
            continue
        if name not in _GSPLAT_DEFAULTS:
            raise InputError(f"The option `{name}` is not supported.")
        default = _GSPLAT_DEFAULTS[name]
        if type(value) is not type(default) or value != default:
            raise InputError(
                f"gsplat's option `{name}` is not supported, except as its default, {default!r}."
            )


def one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` must be {' or '.join(map(repr, choices))}, not {value!r}.")


def integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not low <= number <= high:
        raise InputError(f"`{name}` must be a whole number from {low} to {high}, not {value!r}.")
    return number


def tensor(name: str, value: Tensor, device: torch.device | None, *shapes: tuple[int | str, ...]) -> Tensor:
    """Returns `value` as contiguous float32, if it has one of `shapes`. A letter in a shape matches any length."""
    if not isinstance(value, Tensor) or not value.is_floating_point():
        kind = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"`{name}` must be a floating-point torch tensor, not {kind}.")
    if device is not None and value.device != device:
        raise InputError(f"`{name}` is on {value.device}, but `means` is on {device}.")
    for shape in shapes:
        if _matches(value.shape, shape):
            return (value if value.dtype is torch.float32 else value.float()).contiguous()
    wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)
    raise InputError(f"`{name}` must have shape {wanted}, not {list(value.shape)}.")


def _matches(actual: tuple[int, ...], shape: tuple[int | str, ...]) -> bool:
    if actual == shape:  # the usual case, and much the quicker test
        return True
    if len(actual) != len(shape):
        return False
    for i, want in enumerate(shape):  # noqa: SIM110 (a generator takes longer than some GPU kernels do)
        if want != actual[i] and not isinstance(want, str):
            return False
    return True


def supported(name: str, device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"`{name}` is on {device}, but the rasterizer runs on cpu and cuda only.")


def gaussians(means: Tensor, quats: Tensor, scales: Tensor, opacities: Tensor) -> Gaussians:
    means = tensor("means", means, None, ("N", 3))
    count, device = means.shape[0], means.device
    supported("means", device)
    return Gaussians(
        means,
        tensor("quats", quats, device, (count, 4)),
        tensor("scales", scales, device, (count, 3)),
        tensor("opacities", opacities, device, (count,)),
    )


def cameras(viewmats: Tensor, Ks: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    viewmats = tensor("viewmats", viewmats, device, ("C", 4, 4))
    return viewmats, tensor("Ks", Ks, device, (viewmats.shape[0], 3, 3))


def no_gradient(**tensors: Tensor) -> None:
    for name, value in tensors.items():
        if value.requires_grad and torch.is_grad_enabled():
            raise InputError(f"Gradients with respect to `{name}` are not supported. Pass `{name}.detach()`.")


def sortable(depth: str) -> None:
    if depth == "volume":
        raise InputError('`depth="volume"` samples where rays collide, so it cannot be sorted. Give `spp`.')


def resolvable(resolve: bool, spp: int | None, depth: str) -> bool:
    if resolve and spp is None:
        raise InputError("`resolve` smooths a sampled picture, so give `spp`, such as 1.")
    if resolve and depth == "volume":
        raise InputError('`depth="volume"` has no order to blend in, so it cannot take `resolve`.')
    return bool(resolve)


def has_gradient(orders: Sequence[Order], sampling: Sampling | None) -> None:
    depth = DEPTHS[max((order.mode for order in orders), default=0)]
    if depth == "volume" or (depth == "plane" and sampling is None):
        raise InputError(
            f'There are no gradients for this use of `depth="{depth}"`. "plane" has them, with `spp`.'
        )


def colors(value: Tensor, sh_degree: int | None, cameras: int, means: Tensor) -> Tensor:
    """Colours [N,D] or [C,N,D], or with a degree, coefficients [N,K,3] or [C,N,K,3]."""
    row: tuple[int | str, ...] = ("D",) if sh_degree is None else ("K", 3)
    count = means.shape[0]
    value = tensor("colors", value, means.device, (count, *row), (cameras, count, *row))
    if sh_degree is None and value.shape[-1] == 0:
        raise InputError("`colors` must have at least one channel.")
    if sh_degree is not None:
        _enough(sh_degree, value.shape[-2])
    return value


def harmonics(parts: Sequence[Tensor], degree: int | None, means: Tensor) -> list[Tensor]:
    """Coefficients that are given in two parts, [N,1,3] and [N,K-1,3]."""
    if degree is None or len(parts) != 2:
        raise InputError("`colors` must be a tensor, or with `sh_degree`, a pair of them.")
    first = tensor("colors", parts[0], means.device, (len(means), 1, 3))
    rest = tensor("colors", parts[1], means.device, (len(means), "K", 3))
    _enough(degree, 1 + rest.shape[1])
    return [first, rest] if rest.shape[1] else [first]


def _enough(degree: int, coefficients: int) -> None:
    if coefficients < (degree + 1) ** 2:
        raise InputError(
            f"`sh_degree` {degree} needs {(degree + 1) ** 2} coefficients, but `colors` has {coefficients}."
        )


def frustum(width: int, height: int, near: float, far: float, radius_clip: float, eps2d: float) -> Frustum:
    for name, value in (
        ("near_plane", near),
        ("far_plane", far),
        ("radius_clip", radius_clip),
        ("eps2d", eps2d),
    ):
        if not value >= 0:
            raise InputError(f"`{name}` must be zero or more, not {value!r}.")
    size = integer("width", width, 1, MAX_SIDE), integer("height", height, 1, MAX_SIDE)
    return Frustum(*size, *(min(float(value), _MAX_FLOAT32) for value in (near, far, radius_clip, eps2d)))


def seed(value: Seed | None) -> int:
    """An unsigned 64-bit seed, drawn from torch's CPU generator if none is given."""
    if value is None:
        return int(torch.randint(2**63 - 1, (), device="cpu"))
    return integer("seed", value, -(2**63), 2**64 - 1) % 2**64


def seed_on(device: torch.device, value: Seed | None) -> Seed:
    """Like `seed`, but a tensor that is already on `device` is returned as is, so the host never has to read it."""
    if isinstance(value, Tensor) and (value.device, value.dtype, value.numel()) == (device, torch.int64, 1):
        return value
    return seed(value)


@cache
def _gpu_memory(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).total_memory


def fits_in_memory(shape: tuple[int, ...], device: torch.device) -> None:
    """Refuses an array of four-byte values that would take more than 80% of the device's total memory."""
    size, memory = 4 * math.prod(shape), _gpu_memory(device) if device.type == "cuda" else memory_limit()
    if size > 0.8 * memory:  # the scene and the system need the rest
        raise InputError(
            f"An output of shape {list(shape)} needs {size / 1e9:,.1f} GB, and {device} has "
            f"{memory / 1e9:,.1f} GB that this process may use. Ask for fewer pixels, channels, samples or cameras."
        )
