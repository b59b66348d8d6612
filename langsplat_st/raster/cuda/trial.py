"""Compares every CUDA kernel with the CPU's on a small scene, and prints the outcome as lines of JSON.

python -m langsplat_st.raster.cuda.trial INDEX

support/gpu_verdicts.py runs it before a GPU is first used.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from langsplat_st.raster import gather, rasterization, visibility
from langsplat_st.raster.cuda import compiler
from langsplat_st.raster.photo_loss import photo_loss
from langsplat_st.support import devices

WIDTH, HEIGHT, COUNT = 200, 140, 10_000
LONG_LIST = 40_000  # a tile then reads its chunks in more than one batch
# The most that a result may differ by, over its own length. Rounding can change a sample's winner, or a plane's order.
_EXACT, _SAMPLED = 2e-3, 5e-2


class Check(NamedTuple):
    name: str
    run: Callable[[torch.device], list[Tensor]]
    limit: float


def _random(*shape: int) -> Tensor:
    """The same numbers at each call with this shape."""
    return torch.rand(*shape, generator=torch.Generator().manual_seed(math.prod(shape) + shape[-1]))


def _scene(
    device: torch.device, count: int, spread: float = 1.0, size: tuple[int, int] | None = None
) -> tuple[list[Tensor], tuple[Any, ...]]:
    """Gaussians from faint to dense and from tiny to large, some of them out of view; and a camera."""
    width, height = size or (WIDTH, HEIGHT)
    places, quats, shapes, sizes, opacities = _random(count, 12).split([3, 4, 3, 1, 1], dim=1)
    means = (places - 0.5) * torch.tensor([6 * spread, 4 * spread, 4]) + torch.tensor([0, 0, 4])
    scales = (3.5 * sizes**3 + shapes).exp() * 0.5 * spread / count**0.5
    K = torch.tensor([[[0.8 * width, 0, 0.45 * width], [0, 1.3 * height, 0.55 * height], [0, 0, 1]]])
    gaussians = [part.to(device) for part in (means, quats - 0.5, scales, 0.05 + 0.85 * opacities[:, 0])]
    return gaussians, (torch.eye(4)[None].to(device), K.to(device), width, height)


def _with_gradients(results: list[Tensor], leaves: list[Tensor]) -> list[Tensor]:
    weights = [(_random(*result.shape, 1)[..., 0] - 0.3).to(result.device) for result in results]
    return [*results, *torch.autograd.grad(results, leaves, weights)]


def _rendered(channels: int, backward: bool, options: dict[str, Any], device: torch.device) -> list[Tensor]:
    """With no `channels`, it is colour from harmonics."""
    gaussians, camera = _scene(device, COUNT)
    parts = [_random(COUNT, channels)] if channels else [_random(COUNT, count, 3) - 0.5 for count in (1, 15)]
    means, quats, scales, opacities, *rows = leaves = [
        part.to(device).requires_grad_(backward) for part in (*gaussians, *parts)
    ]
    colors, degree = (rows[0], None) if channels else ((rows[0], rows[1]), 3)
    image, alphas, _ = rasterization(
        means, quats, scales, opacities, colors, *camera, sh_degree=degree, seed=1, **options
    )
    return _with_gradients([image, alphas], leaves) if backward else [image, alphas]


def _crowded(device: torch.device) -> list[Tensor]:
    (means, quats, scales, opacities), camera = _scene(device, LONG_LIST, spread=10 / WIDTH)
    return [
        rasterization(means, quats, scales, 0.02 * opacities, _random(LONG_LIST, 3).to(device), *camera)[0]
    ]


def _stretched(device: torch.device) -> list[Tensor]:
    """Pictures with more columns, or rows, of tiles than a warp has lanes."""
    images = []
    for size in ((1100, 9), (9, 560)):
        (means, quats, scales, opacities), camera = _scene(device, 300, size=size)
        images.append(rasterization(means, quats, scales, opacities, means, *camera)[0])
    return images


def _gathered(device: torch.device) -> list[Tensor]:
    (means, quats, scales, opacities), (viewmats, Ks, *_) = _scene(device, COUNT)
    ids = visibility(means, quats, scales, opacities, viewmats, Ks, WIDTH, HEIGHT, 3, seed=1)
    rows = _random(COUNT, 24).to(device).requires_grad_()
    return _with_gradients([gather(ids, rows)], [rows])


def _loss(device: torch.device) -> list[Tensor]:
    render, photo = (part.to(device) for part in _random(2, HEIGHT, WIDTH, 3))
    return _with_gradients([photo_loss(render.requires_grad_(), photo, 0.8)], [render])


def checks() -> Iterator[Check]:
    def rendering(name: str, channels: int = 0, backward: bool = True, **options: Any) -> Check:
        name = ", ".join([name, f"{channels} channels" if channels else "colour", *["backward"] * backward])
        return Check(name, partial(_rendered, channels, backward, options), _SAMPLED if options else _EXACT)

    yield from (rendering("sorted", channels) for channels in (0, 12, 40))
    yield rendering("sorted, plane", backward=False, depth="plane")
    yield Check("sorted, a long list", _crowded, _EXACT)
    yield Check("sorted, a long picture", _stretched, _EXACT)
    for depth in ("center", "plane", "volume"):
        for spp in (1, 2, 5):
            yield rendering(f"{spp} SPP, {depth}", backward=depth != "volume", spp=spp, depth=depth)
    for depth in ("center", "plane"):
        yield rendering(f"1 SPP, {depth}, replay", 3, spp=1, depth=depth, estimator="replay")
        for spp, channels in ((1, 0), (2, 6)):
            yield rendering(f"{spp} SPP resolved, {depth}", channels, spp=spp, depth=depth, resolve=True)
    yield Check("gather, backward", _gathered, _SAMPLED)
    yield Check("training's loss, backward", _loss, _EXACT)


def outcome(check: Check, device: torch.device) -> dict[str, Any]:
    """The difference is the worst among the results, or None if that is not a number."""
    results, seconds = [], []
    for where in (torch.device("cpu"), device):
        start = time.perf_counter()
        results.append([result.detach().cpu() for result in check.run(where)])
        seconds.append(time.perf_counter() - start)
    worst = float(
        torch.stack([(ours - true).norm() / true.norm() for true, ours in zip(*results, strict=True)]).max()
    )
    return {
        "name": check.name,
        "passed": worst <= check.limit,
        "difference": worst if math.isfinite(worst) else None,
        "limit": check.limit,
        "cpu_ms": 1000 * seconds[0],
        "gpu_ms": 1000 * seconds[1],
    }


def main() -> None:
    os.environ[devices.TRUST] = "1"  # or this process would start a trial of its own
    device = devices.resolve(f"cuda:{sys.argv[1]}")
    print(json.dumps({"name": "compiling"}), flush=True)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                partial(compiler.code_of, target=compiler.target(devices.architecture_of(device.index))),
                compiler.FILES,
            )
        )
    torch.zeros(1, device=device).cpu()  # starts CUDA, which is no part of a check's time
    for check in checks():
        print(json.dumps({"name": check.name}), flush=True)
        print(json.dumps(outcome(check, device)), flush=True)


if __name__ == "__main__":
    main()
