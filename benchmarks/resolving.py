"""Times sorted, plain and resolved rendering of one view, through the function and through a renderer.

python -m benchmarks.resolving FILE [--eye X Y Z --forward X Y Z --up X Y Z] --threads 1
"""

from collections.abc import Callable
from functools import partial

import torch

import langsplat_st as ls
from benchmarks.views import viewed
from langsplat_st.bench import frames
from langsplat_st.bench.frames import Method
from langsplat_st.support.markdown import markdown_table

_WIDE, _ROUNDS, _MOST_SPP = 768, 7, 1024


def in_turns(runs: list[Callable[[], object]], rounds: int) -> list[float]:
    """The median milliseconds of each. They take turns, so that a busy spell slows them all alike."""
    times = [[frames.timed(run, torch.device("cpu"), 0).ms for run in runs] for _ in range(rounds)]
    return torch.tensor(times).median(0).values.tolist()


def main() -> None:
    splats, camera = viewed(__doc__)
    resolved, renderer = Method(1, resolve=True), ls.Renderer(splats)
    # The most plain samples that are still no better than one resolved.
    wanted, spp = frames.psnr(splats, camera, resolved), 1
    while (
        spp < _MOST_SPP
        and frames.psnr(splats, camera, Method(more := max(spp + 1, round(1.2 * spp)))) < wanted
    ):
        spp = more
    methods = [Method(None), Method(1), resolved, Method(spp)]

    def unprepared(channels: int, chosen: list[Method]) -> list[Callable[[], object]]:
        rows = frames.rows_of(splats, channels)
        return [partial(frames.draw, splats, rows, camera, method) for method in chosen]

    renderer.color(camera, 1)
    columns = [
        [frames.psnr(splats, camera, method) if method.spp else torch.nan for method in methods],
        in_turns(unprepared(3, methods), _ROUNDS),
        in_turns([partial(renderer.color, camera, m.spp, resolve=m.resolve) for m in methods], _ROUNDS),
        [*in_turns(unprepared(_WIDE, methods[:3]), 3), torch.nan],
    ]
    header = ["Method", "dB against sorted", "Colour, ms", "With a Renderer", f"{_WIDE} channels"]
    rows = (
        [str(method), *(f"{value:.1f}".replace("nan", "") for value in values)]
        for method, *values in zip(methods, *columns, strict=True)
    )
    print(f"{len(splats):,} Gaussians, {camera.width}x{camera.height}\n{markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
