"""The mask decoder of SAM and SAM 2, rearranged so that many prompts on one picture are cheap.

The stock decoder projects every image token into keys, values and queries again for each prompt. But a prompt has only
eight or nine tokens, so it is cheaper to fold those projections into the prompt's side of each attention. What does not
depend on the prompt is computed once for the picture.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

EMPTY = -32.0  # the logit of a pixel that was not decoded
_HEADS = 8


class Attention(NamedTuple):
    """The four linear layers of an attention."""

    queries: Any
    keys: Any
    values: Any
    output: Any


class Block(NamedTuple):
    among_tokens: Attention
    from_image: Attention
    mlp: Any
    to_image: Attention
    norms: Sequence[Any]  # one after each of those


class DecoderLayers(NamedTuple):
    """A decoder's layers, which the two models have under different names."""

    outputs: Tensor  # [K,256]: the output tokens. The last five are for the qualities, and for four masks.
    blocks: Sequence[Block]
    last_from_image: Attention
    last_norm: Any
    quality_head: Any
    mask_heads: Sequence[Any]
    upscaling: Sequence[Any]  # a transposed convolution, a normalisation, and another such convolution


class MaskDecoder:
    """Decodes prompts on one encoded picture. In shapes, B counts prompts, T their tokens, and P image tokens."""

    def __init__(
        self,
        layers: DecoderLayers,
        embedding: Tensor,
        positions: Tensor,
        details: tuple[Tensor, Tensor] | None,
        dtype: torch.dtype,
    ) -> None:
        """`embedding` and `positions` are [rows,columns,256]. Large products are computed in `dtype`.

        `details` are SAM 2's finer feature maps, of shapes [2 rows,2 columns,64] and [4 rows,4 columns,32].
        """
        self._layers, self._dtype = layers, dtype
        rows, columns = embedding.shape[:2]
        self.grid = torch.arange(rows * columns, device=embedding.device).view(rows, columns)
        # Each transposed convolution turns one cell into four, and is a plain matrix product in that layout.
        first, _, second = layers.upscaling
        self._weights = [c.weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype) for c in (first, second)]
        half = first.bias.expand(rows, columns, 2, 2, -1)
        quarter = second.bias.expand(rows, columns, 2, 2, 2, 2, -1)
        if details:
            half = half + details[0].view(rows, 2, columns, 2, -1).transpose(1, 2)
            quarter = quarter + details[1].view(rows, 2, 2, columns, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        self._maps = [m.reshape(rows * columns, -1).to(dtype) for m in (embedding, positions, half, quarter)]

    def decode(self, prompts: Tensor, windows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Four masks for each prompt [B,T,256], as logits [B,4,4 rows,4 columns] and qualities [B,4].

        The first mask is for a prompt that can mean only one thing. The quality is SAM's estimate of a mask's IoU.
        With `windows` [B,4], each prompt sees only the cells (x0, y0, x1, y1). All must be of one size.
        """
        layers, count, (rows, columns) = self._layers, len(prompts), self.grid.shape
        spans = [] if windows is None else windows.tolist()
        maps = [m[None] for m in self._maps]
        if spans:
            cells = torch.stack([self.grid[y0:y1, x0:x1] for x0, y0, x1, y1 in spans])
            maps = [m[cells.flatten(1)] for m in self._maps]
        image, positions, half, quarter = maps

        tokens = first = torch.cat([layers.outputs.expand(count, -1, -1), prompts], dim=1)
        for index, block in enumerate(layers.blocks):
            attended = _among(block.among_tokens, tokens + first if index else tokens, tokens)
            tokens = block.norms[0](tokens + attended if index else attended)
            placed = (image + positions).expand(count, -1, -1)
            tokens = block.norms[1](
                tokens + self._from_image(block.from_image, tokens + first, placed, image)
            )
            tokens = block.norms[2](tokens + block.mlp(tokens))
            image = self._to_image(block.to_image, tokens + first, tokens, placed, image)
            image = _normalized(block.norms[3], image)
        tokens = tokens + self._from_image(layers.last_from_image, tokens + first, image + positions, image)
        outputs = layers.last_norm(tokens)[:, len(layers.outputs) - 5 :]

        mixers = torch.stack([head(outputs[:, 1 + i]) for i, head in enumerate(layers.mask_heads)], dim=1)
        logits = self._masks(image, half, quarter, mixers, cells.shape[1:] if spans else (rows, columns))
        if spans:
            parts, logits = logits, logits.new_full((count, 4, 4 * rows, 4 * columns), EMPTY)
            for whole, part, (x0, y0, x1, y1) in zip(logits, parts, spans, strict=True):
                whole[:, 4 * y0 : 4 * y1, 4 * x0 : 4 * x1] = part
        return logits, layers.quality_head(outputs[:, 0])

    def _from_image(self, attention: Attention, queries: Tensor, keys: Tensor, image: Tensor) -> Tensor:
        """[B,T,256]: what the prompt's tokens read from the image [B or 1,P,256], which has these `keys`."""
        folded = self._folded(_scaled(attention.queries(queries)), attention.keys.weight)
        read = ((folded @ keys.mT).softmax(2) @ image).float().unflatten(1, (_HEADS, -1))
        values = torch.einsum("bhtc,hdc->bthd", read, attention.values.weight.unflatten(0, (_HEADS, -1)))
        return attention.output(values.flatten(2) + attention.values.bias)

    def _to_image(
        self, attention: Attention, keys: Tensor, values: Tensor, queries: Tensor, image: Tensor
    ) -> Tensor:
        """[B,P,256]: the image [B or 1,P,256], plus what its `queries` read from the prompt's tokens."""
        keys = _scaled(attention.keys(keys))
        offsets = (keys * attention.queries.bias).unflatten(2, (_HEADS, -1)).sum(3).mT.flatten(1)
        logits = self._folded(keys, attention.queries.weight) @ queries.mT
        weights = logits.add_(offsets[..., None].to(self._dtype)).unflatten(1, (_HEADS, -1)).softmax(2)
        # Each head's weights sum to one, so the output's bias can be shared out among the heads' values.
        outputs = self._folded(
            attention.values(values), attention.output.weight.T, attention.output.bias / _HEADS
        )
        return (weights.flatten(1, 2).mT @ outputs).add_(image)

    def _folded(self, tokens: Tensor, weight: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        """[B,heads*T,256]: each head's part of the tokens [B,T,128], times its part of a projection [128,256]."""
        folded = torch.einsum(
            "bthd,hdc->bhtc", tokens.unflatten(2, (_HEADS, -1)), weight.unflatten(0, (_HEADS, -1))
        )
        return (folded.flatten(1, 2) + bias).to(self._dtype)

    def _masks(
        self, image: Tensor, half: Tensor, quarter: Tensor, mixers: Tensor, shape: Sequence[int]
    ) -> Tensor:
        """Upscales the image [B,P,256] twice, and mixes its 32 channels into four masks by `mixers` [B,4,32]."""
        image = linear(image, self._weights[0]).add_(half).unflatten(2, (4, -1))
        image = gelu(_normalized(self._layers.upscaling[1], image))
        image = gelu(linear(image, self._weights[1]).flatten(2).add_(quarter))
        logits = (mixers.to(self._dtype) @ image.view(len(image), -1, mixers.shape[2]).mT).float()
        logits = logits.view(len(image), 4, *shape, 2, 2, 2, 2).permute(0, 1, 2, 4, 6, 3, 5, 7)
        return logits.reshape(len(image), 4, 4 * shape[0], 4 * shape[1])


def _among(attention: Attention, placed: Tensor, tokens: Tensor) -> Tensor:
    parts = attention.queries(placed), attention.keys(placed), attention.values(tokens)
    read = scaled_dot_product_attention(*(part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts))
    return attention.output(read.transpose(1, 2).flatten(2))


def _scaled(projected: Tensor) -> Tensor:
    return projected * (projected.shape[2] / _HEADS) ** -0.5


def _normalized(norm: Any, x: Tensor) -> Tensor:
    return layer_norm(x, x.shape[-1:], norm.weight.to(x.dtype), norm.bias.to(x.dtype), norm.eps)
