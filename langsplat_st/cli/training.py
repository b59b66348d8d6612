"""`train`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.errors import InputError


def train(
    source: options.Capture,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .ply, .glb or .gltf.")],
    steps: options.Steps = None,
    spp: options.Spp = "sorted",
    depth: options.Depth = options.DepthMode.center,
    init: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fine-tune these splats, for 1,000 steps.")
    ] = None,
    noise_penalty: Annotated[
        bool, typer.Option(help="With --spp, also lower the samples' noise. The paper does not.")
    ] = True,
    test_every: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Score every Nth photo, and do not train on it.")
    ] = None,
    hold_out: options.HoldOut = None,
    size: Annotated[
        int | None, typer.Option(min=16, help="The photos' longer side: 1600 on a GPU, 512 on a CPU.")
    ] = None,
    max_gaussians: Annotated[
        int | None, typer.Option(min=100, help="3,000,000 on a GPU, 100,000 on a CPU.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, help="Chooses the order of photos, and the samples.")
    ] = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Fit splats to photos, or fine-tune them for stochastic rendering. Run it again to resume."""
    from langsplat_st import devices
    from langsplat_st.formats.labels import labelled_views, read_labels
    from langsplat_st.formats.splat_files import load_splats, require_savable
    from langsplat_st.posing.footage import Footage, capture_of, open_source, poses_beside
    from langsplat_st.training.alignment import require_same_frame
    from langsplat_st.training.run import Run, require_gradients, split_views
    from langsplat_st.training.schedule import default_schedule

    began, where = time.perf_counter(), devices.resolve(device)
    require_savable(output)
    choices = {
        "steps": steps,
        "spp": options.parse_spp(spp),
        "size": size,
        "max_gaussians": max_gaussians,
        "seed": seed,
        "depth": depth.value,
    }
    schedule = default_schedule(where, fine_tuning=init is not None, noise_penalty=noise_penalty, **choices)
    found, labels, start = open_source(source), read_labels(hold_out), load_splats(init) if init else None
    if output.exists() and (source.resolve() in output.resolve().parents or (init and output.samefile(init))):
        raise InputError(
            f"{output}: this is one of the run's inputs, or part of the capture. Choose another name."
        )
    if init and max_gaussians:
        raise InputError("--max-gaussians has no meaning with --init, which adds no Gaussians.")
    require_gradients(schedule)

    with console.progress_bars() as progress:
        if init:
            capture = capture_of(init, found)
        else:
            capture = found.posed(poses_beside(output), progress) if isinstance(found, Footage) else found
        split = split_views(capture, test_every, labelled_views(labels, capture.cameras))
        if start is not None:
            require_same_frame(
                start, [capture.photos[name] for name in split.training], str(init), str(source), where
            )
        outcome = Run(capture, split, schedule, start, progress).train(output, where)

    seconds, (psnr, ssim), count = time.perf_counter() - began, outcome.quality, len(outcome.splats)
    console.show(
        {"psnr": psnr, "ssim": ssim, "scored_on": outcome.scored_on, "gaussians": count, "seconds": seconds},
        f"Wrote {output} in {seconds:.0f} s: {count:,} Gaussians, with PSNR {psnr:.2f} dB and SSIM {ssim:.3f} "
        f"on {outcome.scored_on} photos.",
        as_json,
    )
