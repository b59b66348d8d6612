"""A picture that SAM or SAM 2 has encoded, and that answers prompts with masks."""

from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from langsplat_st.models.masks import ranked_answers
from langsplat_st.models.sam_decoder import MaskDecoder

OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # the kinds of point in a prompt
CELL = 16  # pixels in the side of an image token
_CELLS_AT_ONCE = {"cpu": 8_000, "cuda": 250_000}  # over the prompts of a batch


Encoding = dict[str, Tensor]
"""What a model's encoder makes of a picture: small enough to keep, and to prompt again later."""


class SamModel(Protocol):
    stride: int  # each side of a picture must be a multiple of this

    def encode(self, planes: Tensor) -> Encoding:
        """`planes` [3,height,width] are from 0 to 255. The result is float16, on the CPU."""

    def image(self, encoding: Encoding) -> "SamImage": ...


def fitted(pixels: Tensor, size: int, stride: int) -> Tensor:
    """A uint8 picture [H,W,3] as planes [3,height,width], with about `size` as the longer side."""
    scale = size / stride / max(pixels.shape[:2])
    shape = [stride * max(1, round(side * scale)) for side in pixels.shape[:2]]
    return interpolate(pixels.permute(2, 0, 1)[None].float(), shape, mode="bilinear", antialias=True)[0]


class SamImage:
    """Points are (x, y) in the picture that the model saw, of `width` by `height`. Logits are a quarter as wide."""

    def __init__(self, decoder: MaskDecoder, tokens: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`tokens` turns the points and kinds of prompts into the decoder's input."""
        self._decoder, self._tokens = decoder, tokens
        self.device = decoder.grid.device
        self.height, self.width = (CELL * side for side in decoder.grid.shape)

    def answers(
        self, points: Tensor, min_quality: float, by_area: bool = False, window: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Prompts with single points [B,2], and yields the masks whose predicted IoU is above `min_quality`.

        Each batch yields logits [M,h,w], predicted IoUs [M] and slots [M]. A slot (0 to 2) says which of a point's
        three masks this is. The slot of the whole object depends on the weights (ViT-B puts it first), so `by_area`
        numbers the three masks from smallest to largest instead.
        """
        for logits, quality in self.decoded(points[:, None], torch.full((len(points), 1), INSIDE), window):
            yield ranked_answers(logits[:, 1:], quality[:, 1:], min_quality, by_area)

    def best_answers(self, points: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [B,h,w] and the quality [B] of the best mask for each of some prompts."""
        logits, quality = (
            torch.cat(parts)[:, 1:] for parts in zip(*self.decoded(points, kinds), strict=True)
        )
        quality, best = quality.max(1)
        return logits[torch.arange(len(best)), best], quality

    def decoded(
        self, points: Tensor, kinds: Tensor, window: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """In batches, the four masks of each prompt, as `MaskDecoder.decode` gives them.

        A prompt is K `points` [B,K,2] with their `kinds` [B,K]. The corners of a box come first. With `window`, it sees
        only so many cells across, which is much cheaper. A mask that this cuts off gets a quality of -1.
        """
        device, cells = self.device, torch.tensor([self.width, self.height]) // CELL
        size = cells.clamp(max=window) if window else cells
        batch = max(1, _CELLS_AT_ONCE[device.type] // int(size.prod()))
        for first in range(0, len(points), batch):
            some = points[first : first + batch]
            tokens = self._tokens(some.to(device), kinds[first : first + batch].to(device))
            if size.equal(cells):
                yield self._decoder.decode(tokens)
                continue
            corners = (
                (some[:, :2].mean(1) / CELL - size / 2).round().long().clamp(min=0).minimum(cells - size)
            )
            windows = torch.cat([corners, corners + size], dim=1)
            logits, quality = self._decoder.decode(tokens, windows)
            yield logits, quality.where(~_are_cut(logits, windows), -1)


def _are_cut(logits: Tensor, windows: Tensor) -> Tensor:
    """[B,4]: which masks reach an edge of their window that is not an edge of the picture."""
    height, width = logits.shape[2:]
    are_cut = torch.zeros(logits.shape[:2], dtype=torch.bool, device=logits.device)
    for masks, is_cut, (x0, y0, x1, y1) in zip(logits, are_cut, (4 * windows).tolist(), strict=True):
        edges = [masks[:, y0:y1, x] for x in (x0, x1 - 1) if 0 < x < width - 1]
        edges += [masks[:, y, x0:x1] for y in (y0, y1 - 1) if 0 < y < height - 1]
        is_cut[:] = torch.cat(edges, dim=1).amax(1) > 0
    return are_cut
