"""The `train` command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.render.spp import parse_spp


def train(
    source: options.Capture,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The .ply, .glb or .gltf to write.")
    ],
    steps: options.Steps = None,
    spp: options.Spp = None,
    resolve: options.Resolve = False,
    depth: options.Depth = options.DepthMode.center,
    init: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fine-tune these splats, by default for 1,000 steps.")
    ] = None,
    noise_penalty: Annotated[
        bool, typer.Option(help="With --spp, add the sampling variance to the loss. The paper does not.")
    ] = True,
    test_every: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Keep every Nth photo out of training, and score on those."),
    ] = None,
    hold_out: options.HoldOut = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=16, help="Reduce photos to this longer side. By default, 1600 on a GPU and 512 on a CPU."
        ),
    ] = None,
    max_gaussians: Annotated[
        int | None,
        typer.Option(
            min=100,
            help="Cap on the number of Gaussians. By default, 3,000,000 on a GPU and from 100,000 on a CPU.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, help="The random seed for the photo order and the samples.")
    ] = 0,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Fit splats to photos, or fine-tune them for stochastic rendering. Run it again to resume."""
    from langsplat_st.training import api

    start = time.perf_counter()
    splats = api.train(
        source,
        output,
        steps=steps,
        spp=parse_spp(spp, resolve),
        resolve=resolve,
        depth=depth.value,
        init=init,
        noise_penalty=noise_penalty,
        test_every=test_every,
        hold_out=hold_out,
        size=size,
        max_gaussians=max_gaussians,
        seed=seed,
        overwrite=overwrite,
        device=device,
    )
    seconds, psnr, ssim, count = time.perf_counter() - start, splats.psnr, splats.ssim, len(splats)
    console.show(
        {"psnr": psnr, "ssim": ssim, "scored_on": splats.scored_on, "gaussians": count, "seconds": seconds},
        f"Wrote {output} in {seconds:.0f} s: {count:,} Gaussians, with PSNR {psnr:.2f} dB and SSIM {ssim:.3f} "
        f"on {splats.scored_on} photos.",
        as_json,
    )
