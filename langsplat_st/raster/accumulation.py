"""Temporal accumulation: averages noisy frames, and reprojects the average when the camera moves."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from langsplat_st.raster import checks
from langsplat_st.support.errors import InputError

# Reprojected and stored depths count as one surface if they differ by at most this fraction of the depth, plus the
# width of this many pixels at that depth.
_RELATIVE_DEPTH, _PIXEL_WIDTHS = 0.05, 4.0


class Accumulator:
    """Averages stochastic frames over time, to reduce their noise.

    While the camera is still, the result is exactly the mean of the frames until a pixel has `most_samples` samples.
    After that, older frames fade out exponentially.

    When the camera moves or is resized, each pixel is reprojected into the previous frame by its depth. The pixel's
    history is discarded if it lands outside that frame or on a surface at another depth.

    Args:
        most_samples: The most samples that a pixel's mean can count.
        moving_samples: The most samples that a pixel's history counts for after reprojection.
    """

    def __init__(self, most_samples: int = 128, moving_samples: int = 8) -> None:
        self._most = checks.integer("most_samples", most_samples, 1, checks.MAX_SPP)
        self._moving = checks.integer("moving_samples", moving_samples, 0, checks.MAX_SPP)
        self.reset()

    def reset(self) -> None:
        """Discards the history. Call this when the scene or its colours change."""
        self._planes: Tensor | None = None  # [D+3,H,W]: the values, depth times alpha, alpha, sample count
        self._viewmat = self._K = torch.empty(0)

    @property
    def samples(self) -> Tensor:
        """The number of samples in each pixel's mean, [H,W]. It is empty before the first frame."""
        return torch.zeros(0, 0) if self._planes is None else self._planes[-1]

    @torch.no_grad()
    def add(self, frame: Tensor, alphas: Tensor, viewmat: Tensor, K: Tensor, spp: int = 1) -> Tensor:
        """Adds a frame to the running mean.

        The frame is one camera's output of `rasterization(..., render_mode="RGB+D")`. Render each frame with a
        different seed, or the noise will not average out.

        Args:
            frame: [H,W,D+1], with the blended depth as the last channel.
            alphas: [H,W,1], the frame's alphas.
            viewmat: [4,4], the frame's transform from world to camera coordinates.
            K: [3,3], the frame's intrinsics, in pixels.
            spp: The samples per pixel that the frame was rendered with.

        Returns:
            The mean so far, [H,W,D], without the depth channel.
        """
        if frame.ndim != 3 or alphas.shape != (*frame.shape[:2], 1):
            raise InputError(
                f"`frame` and `alphas` must be [H,W,D+1] and [H,W,1], not {list(frame.shape)} and {list(alphas.shape)}."
            )
        viewmat, K = (
            checks.tensor("viewmat", viewmat, None, (4, 4)).cpu(),
            checks.tensor("K", K, None, (3, 3)).cpu(),
        )
        spp = checks.integer("spp", spp, 1, checks.MAX_SPP)
        planes = frame.new_empty(frame.shape[2] + 2, *frame.shape[:2], dtype=torch.float32)
        planes[:-2], planes[-2], planes[-1] = frame.permute(2, 0, 1), alphas[..., 0], spp
        history = self._planes
        if history is not None and len(history) == len(planes) and history.device == planes.device:
            if not (
                history.shape == planes.shape
                and torch.equal(viewmat, self._viewmat)
                and torch.equal(K, self._K)
            ):
                history = self._carried(history, planes, viewmat, K)
            planes[-1].add_(history[-1]).clamp_(max=max(self._most, spp))
            planes[:-1].lerp_(history[:-1], 1 - spp / planes[-1])
        self._planes, self._viewmat, self._K = planes, viewmat.clone(), K.clone()
        return planes[:-3].permute(1, 2, 0).clone()

    def _carried(self, history: Tensor, planes: Tensor, viewmat: Tensor, K: Tensor) -> Tensor:
        """The history reprojected to this frame's pixels, with a sample count of zero where it is not valid."""
        (height, width), (old_height, old_width) = planes.shape[1:], history.shape[1:]
        # A pixel (x, y, 1) lands in the previous frame at turn @ pixel + shift / depth, in homogeneous coordinates.
        motion = self._K.double() @ (self._viewmat.double() @ viewmat.double().inverse())[:3]
        turn, shift = (motion[:, :3] @ K.double().inverse()).to(planes), motion[:, 3:].to(planes)
        x, y = (torch.arange(length, device=planes.device) + 0.5 for length in (width, height))
        rays = (turn[:, :1] * x + turn[:, 2:])[:, None] + (turn[:, 1:2] * y)[:, :, None]
        nearness = _nearness(planes)  # zero is infinitely far, which suits a pixel that sees nothing
        x, y, growth = rays.addcmul_(shift[:, :, None], nearness)

        # Take the nearest old pixel, since interpolating at every frame would gradually blur the history.
        x, y = x.div_(growth).nan_to_num_(-1).floor_(), y.div_(growth).nan_to_num_(-1).floor_()
        column, row = x.clamp(0, old_width - 1), y.clamp(0, old_height - 1)
        places = (row.long() * old_width + column.long()).view(1, -1)
        carried = history.flatten(1).gather(1, places.expand(len(history), -1)).view_as(planes)
        expected, slack = nearness.div_(growth), _RELATIVE_DEPTH + _PIXEL_WIDTHS / float(K[0, 0])
        # A sample may hit any layer of a translucent surface, so accept the whole depth range of its 3x3 neighbours.
        found = _nearness(carried)
        same = (found <= (1 + slack) * _spread(expected, torch.maximum)) & (growth > 0)
        same &= found >= (1 - slack) * _spread(expected, torch.minimum)
        carried[-1].clamp_(max=self._moving).mul_(same & (x == column) & (y == row))
        return carried


def _nearness(planes: Tensor) -> Tensor:
    """The inverse of each pixel's expected depth, or zero where the pixel sees nothing."""
    return planes[-2] / planes[-3].clamp(min=1e-20)


def _spread(plane: Tensor, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The minimum or maximum, according to `pick`, of each 3x3 neighbourhood."""
    plane = pad(plane[None], (1, 1, 1, 1), mode="replicate")[0]
    plane = pick(pick(plane[:-2], plane[2:]), plane[1:-1])
    return pick(pick(plane[:, :-2], plane[:, 2:]), plane[:, 1:-1])
