"""Encodes a picture of any shape and size with SAM."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, one_hot, pad

from langsplat_st.models.precision import fast_dtype, half_on_gpu, narrow_linear_layers
from langsplat_st.models.sam_decoder import Attention, Block, DecoderLayers, MaskDecoder
from langsplat_st.models.sam_image import CELL, TOP_LEFT, Encoding, SamImage

MAX_SIZE = 1024  # SAM was trained on squares of this side
_LOGITS_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}  # of attention: on a CPU, about what its cache holds


class Sam1:
    """SAM normally pads its input to 1024x1024. Here the picture takes the top left of that square, and the position
    embeddings are cropped to match, so the padding is never computed.
    """

    stride = CELL

    def __init__(self, weights: Path, device: torch.device) -> None:
        from langsplat_st.models.sam_weights import load_sam  # its torchvision takes a second to import

        self._sam, self._device = load_sam(weights).to(device), device
        self._dtype = fast_dtype(device) or torch.float32
        for block in self._sam.image_encoder.blocks:
            block.attn.to(self._dtype)
            block.mlp.to(self._dtype)
        for block in self._sam.mask_decoder.transformer.layers:
            narrow_linear_layers(block.mlp, device)

    def encode(self, planes: Tensor) -> Encoding:
        sam, encoder = self._sam, self._sam.image_encoder
        with half_on_gpu(self._device):
            x = encoder.patch_embed(((planes.to(self._device) - sam.pixel_mean) / sam.pixel_std)[None])[0]
            x = x.contiguous() + encoder.pos_embed[0, : x.shape[0], : x.shape[1]]
            for block in encoder.blocks:
                x = x + _attended(block.attn, block.norm1(x).to(self._dtype), block.window_size)
                x = x + _linear(block.mlp.lin2, gelu(_linear(block.mlp.lin1, block.norm2(x).to(self._dtype))))
            return {"coarse": encoder.neck(x.permute(2, 0, 1)[None])[0].permute(1, 2, 0).half().cpu()}

    def image(self, encoding: Encoding) -> SamImage:
        prompts = self._sam.prompt_encoder
        embedding = encoding["coarse"].to(self._device) + prompts.no_mask_embed.weight
        positions = prompts.get_dense_pe()[0].permute(1, 2, 0)[: embedding.shape[0], : embedding.shape[1]]
        layers = _layers(self._sam.mask_decoder)
        return SamImage(MaskDecoder(layers, embedding, positions, None, self._dtype), self._tokens)

    def _tokens(self, points: Tensor, kinds: Tensor) -> Tensor:
        encoder = self._sam.prompt_encoder
        tokens = encoder.pe_layer.forward_with_coords(points + 0.5, (MAX_SIZE, MAX_SIZE))
        tokens = tokens + torch.cat([kind.weight for kind in encoder.point_embeddings])[kinds]
        if kinds[0, 0] == TOP_LEFT:
            return tokens
        return torch.cat([tokens, encoder.not_a_point_embed.weight.expand(len(points), 1, -1)], dim=1)


def _attended(attention: Any, x: Tensor, window: int) -> Tensor:
    """The encoder's attention on tokens [rows,columns,C], within square windows, or over all if `window` is 0.

    SAM adds to each logit a term for the two tokens' rows, and one for their columns. Here those are more channels of
    the queries and keys, so that one matrix product gives the logits.
    """
    (rows, columns, width), heads = x.shape, attention.num_heads
    down, across = window or rows, window or columns
    split = pad(linear(x, attention.qkv.weight), (0, 0, 0, -columns % across, 0, -rows % down)).add_(
        attention.qkv.bias
    )
    split = split.view(-1, down, split.shape[1] // across, across, 3, heads, width // heads)
    queries, keys, values = split.permute(4, 0, 2, 5, 1, 3, 6).flatten(1, 3)

    ys, xs = torch.arange(down, device=x.device), torch.arange(across, device=x.device)
    by_row, by_column = (
        table[steps[:, None] - steps + len(table) // 2]
        for table, steps in ((attention.rel_pos_h, ys), (attention.rel_pos_w, xs))
    )
    terms = (
        torch.einsum("byxc,ykc->byxk", queries, by_row),
        torch.einsum("byxc,xkc->byxk", queries, by_column),
    )
    places = one_hot(ys)[:, None].expand(*keys.shape[:3], -1), one_hot(xs).expand(*keys.shape[:3], -1)
    queries = torch.cat([queries * attention.scale, *terms], dim=3).flatten(1, 2)
    keys = torch.cat([keys, *(place.to(x.dtype) for place in places)], dim=3).flatten(1, 2)
    batch = max(1, _LOGITS_AT_ONCE[x.device.type] // (down * across) ** 2)
    batches = zip(*(part.split(batch) for part in (queries, keys, values.flatten(1, 2))), strict=True)
    read = torch.cat([(q @ k.mT).softmax(2) @ v for q, k, v in batches])
    read = read.view(split.shape[0], split.shape[2], heads, down, across, -1).permute(0, 3, 1, 4, 2, 5)
    return _linear(
        attention.proj, read.reshape(split.shape[0] * down, -1, width)[:rows, :columns].contiguous()
    )


def _linear(layer: Any, x: Tensor) -> Tensor:
    """In 16 bits on a CPU, adding the bias afterwards is the faster."""
    return linear(x, layer.weight).add_(layer.bias)


def _layers(stock: Any) -> DecoderLayers:
    def attention(layer: Any) -> Attention:
        return Attention(layer.q_proj, layer.k_proj, layer.v_proj, layer.out_proj)

    blocks = [
        Block(
            attention(block.self_attn),
            attention(block.cross_attn_token_to_image),
            block.mlp,
            attention(block.cross_attn_image_to_token),
            (block.norm1, block.norm2, block.norm3, block.norm4),
        )
        for block in stock.transformer.layers
    ]
    return DecoderLayers(
        torch.cat([stock.iou_token.weight, stock.mask_tokens.weight]),
        blocks,
        attention(stock.transformer.final_attn_token_to_image),
        stock.transformer.norm_final_attn,
        stock.iou_prediction_head,
        stock.output_hypernetworks_mlps,
        [stock.output_upscaling[index] for index in (0, 1, 3)],
    )
