"""The stages on a GPU, as launches of the kernels in kernels/cuda/. Nothing here waits for the GPU."""

from collections.abc import Iterator

import torch
from torch import Tensor

from langsplat_st.raster.cuda.launching import Argument, Launch, as_words, blocks_for
from langsplat_st.raster.cuda.lists import Frame, listed, tiling
from langsplat_st.raster.stages import (
    DEPTHS,
    Blended,
    BlendGradient,
    Frustum,
    Gaussians,
    Harmonics,
    Order,
    Rows,
    Sampling,
    Screen,
    Seed,
)
from langsplat_st.support import timing

GROUP = 4  # samples that one block draws: kGroup of kernels/random.h
_FEW = 4  # channels: kFew of kernels/cuda/resolved.cu
IDS_AT_ONCE = 2**25  # 128 MB, or 16 samples at 1080p. More samples are drawn in several passes.


class CudaStages:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def project(
        self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, frustum: Frustum, out: Screen
    ) -> None:
        self._for_gaussians("project_gaussians", *gaussians, viewmat, K, *frustum, *out)

    def orient(self, gaussians: Gaussians, viewmat: Tensor, K: Tensor, radii: Tensor, shapes: Tensor) -> None:
        self._for_gaussians("orient_gaussians", *gaussians[:3], viewmat, K, radii, shapes)

    def shade(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        radii: Tensor,
        won: Tensor | None,
        rgb: Tensor,
    ) -> None:
        self._for_gaussians(
            "shade_gaussians", means, *_pointers(sh), _coefficients(sh), degree, viewmat, radii, won, rgb
        )

    def blend(
        self,
        screen: Screen,
        order: Order,
        rows: Rows,
        sampling: Sampling | None,
        image: Tensor,
        alphas: Tensor,
    ) -> Frame:
        height, width, channels = image.shape
        frame = self._listed(screen, order, width, height, exact=sampling is None and not order.mode)
        if sampling is not None:
            self._blend_samples(frame, screen, order, rows, sampling, image, alphas)
            return frame
        canvas = (channels, rows if isinstance(rows, Tensor) else rows(None), image, alphas)
        if order.mode:
            self._launch(
                "sorted.blend_planes", frame.tiles, 1, (*frame, screen.footprints, order.shapes, *canvas)
            )
        else:
            each, blocks = _channel_blocks(channels)
            self._launch(f"sorted.blend_{each}", frame.tiles, blocks, (*frame, *canvas))
        return frame

    def find_winners(self, screen: Screen, order: Order, seed: Seed, ids: Tensor) -> None:
        spp, height, width = ids.shape
        frame = self._listed(screen, order, width, height, exact=False)
        self._draw("sampled.winners", frame, screen, order, seed, range(spp), ids)

    def gather(self, ids: Tensor, rows: Tensor, image: Tensor) -> None:
        self._gather(ids, rows, image, None, resume=False, divisor=ids.shape[0])

    def project_backward(
        self,
        gaussians: Gaussians,
        viewmat: Tensor,
        K: Tensor,
        frustum: Frustum,
        screen: Screen,
        v_footprints: Tensor,
        out: Gaussians,
        v_affine: Tensor | None,
    ) -> None:
        camera = (viewmat, K, frustum.width, frustum.height)
        self._for_gaussians(
            "project_gaussians_backward", *gaussians, *camera, *screen, v_footprints, *out, v_affine
        )

    def shade_backward(
        self,
        means: Tensor,
        sh: Harmonics,
        degree: int,
        viewmat: Tensor,
        rgb: Tensor,
        v_rgb: Tensor,
        v_sh: Harmonics,
        v_means: Tensor,
    ) -> None:
        gradients = (v_rgb, *_pointers(v_sh), v_means)
        self._for_gaussians(
            "shade_gaussians_backward",
            means,
            *_pointers(sh),
            _coefficients(sh),
            degree,
            viewmat,
            rgb,
            *gradients,
        )

    def blend_backward(
        self,
        screen: Screen,
        order: Order,
        sampling: Sampling | None,
        forward: Blended,
        gradient: BlendGradient,
        absolute: bool,
    ) -> None:
        rows, image, alphas, frame = forward
        assert isinstance(frame, Frame)
        if sampling is not None:
            return self._estimate_gradient(frame, screen, order, rows, sampling, gradient)
        each, blocks = _channel_blocks(rows.shape[1])
        arguments = (*frame, screen.footprints, rows.shape[1], rows, image, alphas, *gradient)
        self._launch(f"sorted_backward.blend_backward_{each}", frame.tiles, blocks, arguments)

    def resolve(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, image: Tensor, alphas: Tensor
    ) -> None:
        with timing.stage("gathering", fine=True):
            self._for_blocks(
                f"resolve_{'few' if rows.shape[1] <= _FEW else 'many'}",
                screen,
                order,
                ids,
                rows,
                image,
                alphas,
            )

    def resolve_backward(
        self, screen: Screen, order: Order, ids: Tensor, rows: Tensor, gradient: BlendGradient
    ) -> None:
        self._for_blocks("resolve_backward", screen, order, ids, rows, *gradient)

    def gather_backward(self, ids: Tensor, v_image: Tensor, v_rows: Tensor) -> None:
        count, channels = v_rows.shape
        self._for_units("gather_backward", ids, channels, count, v_image, v_rows)

    def photo_loss(
        self, render: Tensor, photo: Tensor, ssim_share: float, losses: Tensor, slopes: Tensor
    ) -> None:
        self._for_tiles("photo_loss", render, photo, ssim_share, losses, slopes)

    def photo_loss_backward(
        self,
        render: Tensor,
        photo: Tensor,
        ssim_share: float,
        slopes: Tensor,
        v_loss: Tensor,
        v_render: Tensor,
    ) -> None:
        self._for_tiles("photo_loss_backward", render, photo, ssim_share, slopes, v_loss, v_render)

    def _for_tiles(self, kernel: str, render: Tensor, *arguments: Argument) -> None:
        height, width, channels = render.shape
        columns, rows = tiling(width, height)
        self._launch(f"photo_loss.{kernel}", columns * rows, channels, (width, height, render, *arguments))

    def _blend_samples(
        self,
        frame: Frame,
        screen: Screen,
        order: Order,
        rows: Rows,
        sampling: Sampling,
        image: Tensor,
        alphas: Tensor,
    ) -> None:
        for samples in _passes(frame, sampling.spp):
            ids = screen.radii.new_empty(len(samples), frame.height, frame.width)
            lazy = not isinstance(rows, Tensor)
            won = screen.radii.new_zeros(screen.radii.shape[0], dtype=torch.bool) if lazy else None
            self._draw("sampled.winners", frame, screen, order, sampling.seed, samples, ids, won)
            values = rows if isinstance(rows, Tensor) else rows(won)
            # The last pass turns the sums into means.
            divisor = sampling.spp if samples.stop == sampling.spp else 1
            self._gather(ids, values, image, alphas, samples.start > 0, divisor)

    def _estimate_gradient(
        self,
        frame: Frame,
        screen: Screen,
        order: Order,
        rows: Tensor,
        sampling: Sampling,
        gradient: BlendGradient,
    ) -> None:
        (spp, seed, replay, _), channels = sampling, rows.shape[1]
        shift = _team_shift(channels)
        for samples in _passes(frame, spp):
            ids = screen.radii.new_empty(1 if replay else 2, len(samples), frame.height, frame.width)
            kernel = "sampled.winners" if replay else "sampled_backward.two_winners"
            self._draw(kernel, frame, screen, order, seed, samples, ids)
            seconds, worths = (None, rows.new_empty(ids.shape)) if replay else (ids[1], None)
            sizes = (frame.width, frame.height, channels, shift, len(samples), 1 / spp)
            self._launch(
                "sampled_backward.credit_winners",
                blocks_for(frame.width * frame.height << shift),
                1,
                (*sizes, ids, seconds, screen.footprints, rows, *gradient, worths),
            )
            if replay:
                self._launch(
                    f"sampled_backward.replay_{DEPTHS[order.mode]}",
                    frame.tiles,
                    -(-len(samples) // GROUP),
                    (*frame, screen.footprints, order.shapes, len(samples), ids, worths, gradient.footprints),
                )

    def _listed(self, screen: Screen, order: Order, width: int, height: int, exact: bool) -> Frame:
        with timing.stage("binning", fine=True):
            return listed(self._launch, screen, order, width, height, exact)

    def _draw(
        self,
        kernel: str,
        frame: Frame,
        screen: Screen,
        order: Order,
        seed: Seed,
        samples: range,
        ids: Tensor,
        won: Tensor | None = None,
    ) -> None:
        """Writes the winners of `samples` into `ids`. The range must start at a multiple of GROUP."""
        count = len(samples)
        seeds = (0, as_words(seed)) if isinstance(seed, Tensor) else (seed, None)
        self._launch(
            f"{kernel}_{DEPTHS[order.mode]}_{count if count <= 2 else GROUP}",
            frame.tiles,
            -(-count // GROUP),
            (*frame, screen.footprints, order.shapes, *seeds, samples.start // GROUP, count, ids, won),
        )

    def _gather(
        self, ids: Tensor, rows: Tensor, image: Tensor, alphas: Tensor | None, resume: bool, divisor: int
    ) -> None:
        count, channels = rows.shape
        unit = 4 if channels % 4 == rows.data_ptr() % 16 == image.data_ptr() % 16 == 0 else 1
        with timing.stage("gathering", fine=True):
            self._for_units(
                f"gather_{unit}", ids, channels // unit, count, rows, resume, float(divisor), image, alphas
            )

    def _for_units(self, kernel: str, ids: Tensor, units: int, *arguments: Argument) -> None:
        samples, height, width = ids.shape
        if pixels := units and height * width:
            shift = _team_shift(units)
            sizes = (pixels, units, shift, samples)
            self._launch(f"gather.{kernel}", blocks_for(pixels << shift), 1, (*sizes, ids, *arguments))

    def _for_blocks(
        self, kernel: str, screen: Screen, order: Order, ids: Tensor, rows: Tensor, *more: Tensor
    ) -> None:
        """Starts a warp for each resolved block."""
        spp, height, width = ids.shape
        threads = 32 * ((width + 1) // 4 + 1) * ((height + 1) // 4 + 1)
        arguments: tuple[Argument, ...] = (
            width,
            height,
            spp,
            ids,
            screen.footprints,
            order.shapes,
            rows.shape[1],
            rows,
            *more,
        )
        self._launch(f"resolved.{kernel}_{DEPTHS[order.mode]}", blocks_for(threads), 1, arguments)

    def _for_gaussians(self, kernel: str, means: Tensor, *arguments: Argument) -> None:
        if count := means.shape[0]:
            self._launch(f"gaussians.{kernel}", blocks_for(count), 1, (count, means, *arguments))


def _pointers(sh: Harmonics) -> tuple[Tensor, Tensor | None]:
    return sh[0], sh[1] if len(sh) > 1 else None


def _coefficients(sh: Harmonics) -> int:
    return sum(part.shape[1] for part in sh)


def _passes(frame: Frame, spp: int) -> Iterator[range]:
    step = GROUP * max(1, IDS_AT_ONCE // (GROUP * frame.width * frame.height))
    return (range(first, min(first + step, spp)) for first in range(0, spp, step))


def _team_shift(units: int) -> int:
    """log2 of the lanes that share a pixel: about one per four units (floats or float4s) of a row, up to a warp."""
    return min(5, ((units - 1) // 4).bit_length())


def _channel_blocks(channels: int) -> tuple[int, int]:
    """The channels per thread block of the sorted kernels, and the number of blocks that each tile then needs."""
    each = 4 if channels <= 4 else 16 if channels <= 16 else 32
    return each, -(-channels // each)
