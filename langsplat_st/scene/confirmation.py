"""Checks in close-ups that a thing is what was asked for.

In a wide view, what stands around a thing colours its embedding. A close-up shows little else.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from langsplat_st.models.embedder import Embedder
from langsplat_st.models.regions import Tile
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene.close_ups import surroundings
from langsplat_st.scene.instances import Instance

_SIDES = 3
_TIE = 0.0005  # in cosine similarity: the text may be one of the words, which were embedded in 16 bits


def rivals_in_close_ups(
    renderer: Renderer, instance: Instance, up: Tensor, embedder: Embedder, text: Tensor, words: Tensor
) -> int | None:
    """How many of the embeddings `words` [W,D] fit the instance better than `text` [D]. None if no side shows it."""
    near, rows = surroundings(renderer, instance.gaussians, instance.camera.position, up, _SIDES), []
    for view in near.views:
        picture = view.picture()
        mask = interpolate(view.showing(near.members)[None, None].float(), picture.shape[:2])[0] > 0
        if mask.any():
            rows.append(embedder.embed_tiles(picture, mask, [Tile((0, 0, *picture.shape[:2]), [0])]))
    if not rows:
        return None
    look = normalize(torch.cat(rows).mean(0), dim=0).to(words.device)
    return int((words @ look > text @ look + _TIE).sum())
