"""Averages noisy frames over time, and carries the average along when the camera moves."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from langsplat_st.raster import checks
from langsplat_st.support.errors import InputError

_RELATIVE_DEPTH, _PIXEL_WIDTHS = 0.05, 4.0  # by how much old and new depths may differ and be one surface


class Accumulator:
    """A running mean of each pixel's values and depth.

    While the camera is still, the result is exactly the mean of the frames, up to `most_samples`; after that,
    older ones fade. When it moves or is resized, each pixel looks up where its point was in the last frame. It
    starts afresh if that was off the picture or at another depth, and otherwise keeps up to `moving_samples`.
    """

    def __init__(self, most_samples: int = 128, moving_samples: int = 8) -> None:
        self._most = checks.integer("most_samples", most_samples, 1, checks.MAX_SPP)
        self._moving = checks.integer("moving_samples", moving_samples, 0, checks.MAX_SPP)
        self.reset()

    def reset(self) -> None:
        """Forgets the history, as is needed when the scene or its colours change."""
        self._planes: Tensor | None = None  # [D+3,H,W]: the values, depth times alpha, alpha, and the samples
        self._viewmat = self._K = torch.empty(0)

    @property
    def samples(self) -> Tensor:
        """[H,W]: how many stand behind each pixel."""
        return torch.zeros(0, 0) if self._planes is None else self._planes[-1]

    @torch.no_grad()
    def add(self, frame: Tensor, alphas: Tensor, viewmat: Tensor, K: Tensor, spp: int = 1) -> Tensor:
        """Takes one camera's results of `rasterization(..., render_mode="RGB+D")`, each with a seed of its own.

        Args:
            frame: [H,W,D+1], with the blended depth last.
            alphas: [H,W,1].
            viewmat: [4,4].
            K: [3,3].
            spp: Of this frame.

        Returns:
            The mean values, [H,W,D].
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
        """The history at this frame's pixels, with no samples where it does not apply."""
        (height, width), (old_height, old_width) = planes.shape[1:], history.shape[1:]
        # From a pixel (x, y, 1) and one over its depth to the old picture.
        motion = self._K.double() @ (self._viewmat.double() @ viewmat.double().inverse())[:3]
        turn, shift = (motion[:, :3] @ K.double().inverse()).to(planes), motion[:, 3:].to(planes)
        x, y = (torch.arange(length, device=planes.device) + 0.5 for length in (width, height))
        rays = (turn[:, :1] * x + turn[:, 2:])[:, None] + (turn[:, 1:2] * y)[:, :, None]
        nearness = _nearness(planes)  # zero is infinitely far, which suits a pixel that sees nothing
        x, y, growth = rays.addcmul_(shift[:, :, None], nearness)

        # The nearest old pixel, since interpolating at every frame would blur the history away.
        x, y = x.div_(growth).nan_to_num_(-1).floor_(), y.div_(growth).nan_to_num_(-1).floor_()
        column, row = x.clamp(0, old_width - 1), y.clamp(0, old_height - 1)
        places = (row.long() * old_width + column.long()).view(1, -1)
        carried = history.flatten(1).gather(1, places.expand(len(history), -1)).view_as(planes)
        expected, slack = nearness.div_(growth), _RELATIVE_DEPTH + _PIXEL_WIDTHS / float(K[0, 0])
        # One sample may land on any layer of a soft surface, so its neighbours' depths will do as well.
        found = _nearness(carried)
        same = (found <= (1 + slack) * _spread(expected, torch.maximum)) & (growth > 0)
        same &= found >= (1 - slack) * _spread(expected, torch.minimum)
        carried[-1].clamp_(max=self._moving).mul_(same & (x == column) & (y == row))
        return carried


def _nearness(planes: Tensor) -> Tensor:
    """One over the expected depth, or zero."""
    return planes[-2] / planes[-3].clamp(min=1e-20)


def _spread(plane: Tensor, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The least or the greatest of each 3x3 neighbourhood."""
    plane = pad(plane[None], (1, 1, 1, 1), mode="replicate")[0]
    plane = pick(pick(plane[:-2], plane[2:]), plane[1:-1])
    return pick(pick(plane[:, :-2], plane[:, 2:]), plane[:, 1:-1])
