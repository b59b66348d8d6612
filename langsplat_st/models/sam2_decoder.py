"""SAM 2's mask decoder, rearranged so that many prompts on one picture are cheap. The results are the same.

The stock decoder projects every image token into keys, values and queries again for each prompt. But a prompt has only
eight or nine tokens, so it is cheaper to fold those projections into the prompt's side of each attention. What does not
depend on the prompt is computed once for the picture.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear


class MaskDecoder:
    """Decodes prompts on one encoded picture. In shapes, B counts prompts, T their tokens, and P image tokens."""

    def __init__(
        self,
        stock: Any,
        embedding: Tensor,
        positions: Tensor,
        details: tuple[Tensor, Tensor],
        dtype: torch.dtype,
    ) -> None:
        """`stock` is transformers' Sam2MaskDecoder. Large products are computed in `dtype`.

        `embedding` and `positions` are [rows,columns,256]. `details` are the encoder's finer feature maps, of shapes
        [2 rows,2 columns,64] and [4 rows,4 columns,32].
        """
        self._stock, self._dtype, (self._rows, self._columns) = stock, dtype, embedding.shape[:2]
        self._image, self._positions = (
            embedding.flatten(0, 1)[None].to(dtype),
            positions.flatten(0, 1).to(dtype),
        )
        # Each transposed convolution turns one cell into four, and is a plain matrix product in that layout.
        half, quarter = details
        half = half.view(self._rows, 2, self._columns, 2, -1).transpose(1, 2)
        quarter = quarter.view(self._rows, 2, 2, self._columns, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        convolutions = (stock.upscale_conv1, stock.upscale_conv2)
        self._weights = [c.weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype) for c in convolutions]
        self._half = (half + convolutions[0].bias).reshape(-1, 4, half.shape[-1]).to(dtype)
        self._quarter = (quarter + convolutions[1].bias).reshape(-1, 4, 4 * quarter.shape[-1]).to(dtype)

    def decode(self, prompts: Tensor, min_quality: float = 0.0) -> tuple[Tensor, Tensor]:
        """Returns three masks for each prompt [B,T,256], as logits [B,3,4 rows,4 columns] and qualities [B,3].

        The quality is SAM's estimate of a mask's IoU. A prompt with none over `min_quality` gets empty masks.
        """
        stock, transformer = self._stock, self._stock.transformer
        outputs = torch.cat([stock.obj_score_token.weight, stock.iou_token.weight, stock.mask_tokens.weight])
        tokens = first = torch.cat([outputs.expand(len(prompts), -1, -1), prompts], dim=1)
        image = self._image
        for index, layer in enumerate(transformer.layers):
            placed = tokens + first if index else tokens
            attended = layer.self_attn(placed[None], placed[None], tokens[None])[0][0]
            tokens = layer.layer_norm1(tokens + attended if index else attended)
            tokens = layer.layer_norm2(
                tokens + self._from_image(layer.cross_attn_token_to_image, tokens + first, image)
            )
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            image = self._to_image(layer.cross_attn_image_to_token, tokens + first, tokens, image)
            image = self._normalized(layer.layer_norm4, image)
        tokens = tokens + self._from_image(transformer.final_attn_token_to_image, tokens + first, image)
        tokens = transformer.layer_norm_final_attn(tokens)

        quality = stock.iou_prediction_head(tokens[:, 1])[:, 1:]
        mixers = torch.stack([stock.output_hypernetworks_mlps[i](tokens[:, 2 + i]) for i in (1, 2, 3)], dim=2)
        logits = tokens.new_full((len(prompts), 3, 4 * self._rows, 4 * self._columns), -32.0)
        wanted = quality.amax(1) > min_quality
        logits[wanted] = self._masks(image[wanted], mixers[wanted])
        return logits, quality

    def _from_image(self, attention: Any, queries: Tensor, image: Tensor) -> Tensor:
        """[B,T,256]: what the prompt's tokens read from the image [B or 1,P,256]."""
        heads = attention.num_attention_heads
        folded = self._folded(attention.q_proj(queries) * attention.scaling, attention.k_proj.weight, heads)
        logits = torch.baddbmm(folded @ self._positions.T, folded, image.expand(len(folded), -1, -1).mT)
        read = (logits.softmax(2) @ image).float().unflatten(1, (heads, -1))
        values = torch.einsum("bhtc,hdc->bthd", read, attention.v_proj.weight.unflatten(0, (heads, -1)))
        return attention.o_proj(values.flatten(2) + attention.v_proj.bias)

    def _to_image(self, attention: Any, keys: Tensor, values: Tensor, image: Tensor) -> Tensor:
        """[B,P,256]: the image [B or 1,P,256], plus what it reads from the prompt's tokens."""
        heads = attention.num_attention_heads
        keys = attention.k_proj(keys) * attention.scaling
        folded = self._folded(keys, attention.q_proj.weight, heads)
        offsets = (keys * attention.q_proj.bias).unflatten(2, (heads, -1)).sum(3).mT.flatten(1)
        logits = torch.baddbmm(
            offsets[..., None].to(self._dtype), folded, (image + self._positions).expand(len(keys), -1, -1).mT
        )
        weights = logits.unflatten(1, (heads, -1)).softmax(2).flatten(1, 2)
        # Each head's weights sum to one, so the output's bias can be shared out among the heads' values.
        outputs = self._folded(
            attention.v_proj(values), attention.o_proj.weight.T, heads, attention.o_proj.bias / heads
        )
        return torch.baddbmm(image, weights.mT, outputs)

    def _folded(self, tokens: Tensor, weight: Tensor, heads: int, bias: Tensor | float = 0.0) -> Tensor:
        """[B,heads*T,256]: each head's part of the tokens [B,T,128], times its part of a projection [128,256]."""
        folded = torch.einsum(
            "bthd,hdc->bhtc", tokens.unflatten(2, (heads, -1)), weight.unflatten(0, (heads, -1))
        )
        return (folded.flatten(1, 2) + bias).to(self._dtype)

    def _masks(self, image: Tensor, mixers: Tensor) -> Tensor:
        """Upscales the image [B,P,256] twice, and mixes its 32 channels into three masks by `mixers` [B,32,3]."""
        half = linear(image, self._weights[0]).unflatten(2, (4, -1)).add_(self._half)
        half = gelu(self._normalized(self._stock.upscale_layer_norm, half))
        quarter = gelu(linear(half, self._weights[1]).add_(self._quarter))
        logits = (
            mixers.mT.to(self._dtype) @ quarter.view(len(image), 16 * image.shape[1], mixers.shape[1]).mT
        ).float()
        logits = logits.view(len(image), 3, self._rows, self._columns, 2, 2, 2, 2).permute(
            0, 1, 2, 4, 6, 3, 5, 7
        )
        return logits.reshape(len(image), 3, 4 * self._rows, 4 * self._columns)

    def _normalized(self, norm: Any, x: Tensor) -> Tensor:
        return layer_norm(x, x.shape[-1:], norm.weight.to(x.dtype), norm.bias.to(x.dtype), norm.eps)
