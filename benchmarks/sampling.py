"""What sampling costs a trained scene: quality by SPP, and the time and noise of the backward pass.

    python -m benchmarks.sampling CAPTURE SPLATS [FINE_TUNED ...] [--hold-out LABELS] [--device cuda]

Quality is on every eighth photo, which the splats should not have been trained on.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

import langsplat_st as ls
from langsplat_st.bench.frames import timed
from langsplat_st.capture.capture import read_capture
from langsplat_st.capture.labels import labelled_views, read_labels
from langsplat_st.capture.photos import Picture
from langsplat_st.render.renderer import Renderer
from langsplat_st.render.spp import Method, methods_of
from langsplat_st.training.run import split_views
from langsplat_st.training.schedule import default_schedule
from langsplat_st.training.scoring import quality

SPPS = (1, 4, 16, 64, 256)
NOISE_SEEDS = 16


def quality_table(files: list[Path], pictures: list[Picture], device: torch.device) -> None:
    print("| PSNR / SSIM | " + " | ".join(f"{spp} SPP" for spp in SPPS) + " | Sorted | 1 SPP resolved |")
    for file in files:
        renderer = Renderer(ls.load_splats(file), device)
        scores = (
            quality(renderer, pictures, *method) for method in (*map(Method, (*SPPS, None)), Method(1, True))
        )
        print(
            f"| {file.name} | " + " | ".join(f"{psnr:.2f} / {ssim:.3f}" for psnr, ssim in scores) + " |",
            flush=True,
        )


def backward_table(splats: ls.Splats, picture: Picture, device: torch.device) -> None:
    """Times both estimators and measures their variance. They share one image gradient, to isolate their noise."""
    leaves = [tensor.to(device).requires_grad_() for tensor in (*splats.geometry, splats.sh)]
    means, quats, scales, opacities, sh = leaves

    def render(spp: int | None, estimator: str = "two_winners", seed: int = 0) -> Tensor:
        camera, degree = picture.camera.arguments(device), splats.sh_degree
        return ls.rasterization(
            means,
            quats,
            scales,
            opacities,
            sh,
            *camera,
            sh_degree=degree,
            spp=spp,
            seed=seed,
            estimator=estimator,
        )[0][0]

    residual = render(None).detach() - picture.pixels.to(device) / 255

    def backward(image: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(image, leaves, residual, retain_graph=True)

    exact = backward(render(None))
    print(f"\nSorted backward: {timed(partial(backward, render(None)), device, 2).ms:.4g} ms")
    print(
        "| Estimator | " + " | ".join(f"{spp} SPP, ms" for spp in SPPS) + " | Variance: means | opacities |"
    )
    for estimator in ("two_winners", "replay"):
        cells = [f"{timed(partial(backward, render(spp, estimator)), device, 2).ms:.4g}" for spp in SPPS]
        drawn = [backward(render(1, estimator, seed)) for seed in range(NOISE_SEEDS)]
        for leaf in (0, 3):  # variance at 1 SPP, relative to the exact gradient's squared norm
            variance = torch.stack([(sample[leaf] - exact[leaf]).square().sum() for sample in drawn]).mean()
            cells.append(f"{variance / exact[leaf].square().sum():.2f}")
        print(f"| {estimator} | " + " | ".join(cells) + " |", flush=True)


def cosine_table(splats: ls.Splats, picture: Picture, device: torch.device) -> None:
    """The gradient of an L1 loss, which each method takes of its own picture, against the sorted one."""
    means, quats, scales, opacities, sh = leaves = [
        t.to(device).requires_grad_() for t in (*splats.geometry, splats.sh)
    ]
    view, photo = picture.camera.arguments(device), picture.pixels.to(device) / 255

    def gradient(method: Method) -> tuple[Tensor, ...]:
        options = {"sh_degree": splats.sh_degree, "seed": 0, **method._asdict()}
        image = ls.rasterization(means, quats, scales, opacities, sh, *view, **options)[0][0]
        return torch.autograd.grad((image - photo).abs().mean(), leaves)

    exact = gradient(Method(None))
    print("\n| Cosine with sorted | Means | Rotations | Scales | Opacities | Colours | Both passes, ms |")
    for method in methods_of((None, 1, 4), resolve=True):
        cosines = (
            cosine_similarity(a.flatten(), b.flatten(), dim=0, eps=1e-30)
            for a, b in zip(gradient(method), exact, strict=True)
        )
        ms = timed(partial(gradient, method), device, 2).ms
        print(f"| {method} | {' | '.join(f'{cosine:.2f}' for cosine in cosines)} | {ms:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("capture", type=Path)
    parser.add_argument("splats", type=Path, nargs="+")
    parser.add_argument("--hold-out", type=Path)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()

    capture = read_capture(options.capture)
    names = split_views(capture, 8, labelled_views(read_labels(options.hold_out), capture.cameras)).test
    pictures = [capture.photos[name].load(default_schedule(options.device).size) for name in names]
    quality_table(options.splats, pictures, options.device)
    cosine_table(ls.load_splats(options.splats[0]), pictures[0], options.device)
    backward_table(ls.load_splats(options.splats[0]), pictures[0], options.device)


if __name__ == "__main__":
    main()
