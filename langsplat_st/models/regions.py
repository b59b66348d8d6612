"""Embeds regions of a picture from one pass of a vision transformer that ends in an attention pool, as SigLIP does."""

from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate


class Tile(NamedTuple):
    box: tuple[int, ...]  # x0, y0, x1, y1 in a picture; the last two are just past its end
    masks: list[int]  # those of the picture's masks to embed from this tile


def patch_tokens(trunk: Any, images: Tensor) -> Tensor:
    """[B,rows,columns,C] from normalised images [B,3,H,W] of any size, through a timm vision transformer."""
    patches = trunk.patch_embed.proj(images)
    positions = trunk.pos_embed.mT.unflatten(2, trunk.patch_embed.grid_size)
    if positions.shape[2:] != patches.shape[2:]:
        positions = interpolate(positions, patches.shape[2:], mode="bicubic", antialias=True)
    tokens = trunk.norm(trunk.blocks((patches + positions).flatten(2).mT))
    return tokens.unflatten(1, patches.shape[2:])


def pooled(pool: Any, tokens: Tensor, masks: Tensor) -> Tensor:
    """Embeddings [M,D] of masks [M,H,W] over one image's `tokens` [rows,columns,C], by timm's attention `pool`.

    Each patch's attention weight is multiplied by the fraction of the patch that the mask covers.
    """
    covered = adaptive_avg_pool2d(masks.float(), (tokens.shape[0], tokens.shape[1])).flatten(1)
    keys, values = pool.kv(tokens.flatten(0, 1)).unflatten(1, (2, pool.num_heads, -1)).permute(1, 2, 0, 3)
    query = pool.q(pool.latent[0]).view(pool.num_heads, 1, -1)
    weights = (pool.scale * query @ keys.mT + covered.clamp(min=1e-12).log()).softmax(2)
    attended = pool.proj((weights @ values).transpose(0, 1).flatten(1))
    return attended + pool.mlp(pool.norm(attended))
