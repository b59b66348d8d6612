"""Runs SAM on a picture of any shape and size, keeping all three masks that it predicts for each point."""

from collections.abc import Iterator

import torch
from segment_anything.modeling import Sam
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import interpolate

from langsplat_st.models.masks import ranked_answers
from langsplat_st.models.precision import half_on_gpu, narrow_linear_layers

_PATCH, _CANVAS_PATCHES = 16, 64  # SAM was trained on 64x64 patches of 16 pixels
MAX_SIZE = _PATCH * _CANVAS_PATCHES


class _Doubling(nn.Module):
    """A transposed 2x2 convolution of stride 2, computed as a matrix product, which is much faster on a CPU."""

    def __init__(self, convolution: nn.ConvTranspose2d) -> None:
        super().__init__()
        assert convolution.bias is not None
        self.weight, self.bias = (
            convolution.weight.permute(2, 3, 1, 0).flatten(0, 2),
            convolution.bias.repeat(4),
        )

    def forward(self, planes: Tensor) -> Tensor:
        corners = nn.functional.linear(planes.permute(0, 2, 3, 1), self.weight, self.bias).unflatten(
            3, (2, 2, -1)
        )
        return corners.permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)


def speed_up(sam: Sam) -> None:
    """Swaps in faster layers in place, for inference only. The model must already be on its device."""
    narrow_linear_layers(sam.image_encoder, sam.device)
    narrow_linear_layers(sam.mask_decoder.transformer, sam.device)
    layers = sam.mask_decoder.output_upscaling
    for i, layer in enumerate(layers):
        if isinstance(layer, nn.ConvTranspose2d):
            layers[i] = _Doubling(layer)


class EncodedImage:
    """SAM's image embedding of one picture.

    SAM normally pads its input to 1024x1024. Here the picture takes the top left of that square, and the position
    embeddings are cropped to match, so the padding is never computed.
    """

    def __init__(self, sam: Sam, pixels: Tensor, size: int) -> None:
        """`pixels` is uint8 [H,W,3], and `size` the longer side that SAM sees."""
        scale = size / _PATCH / max(pixels.shape[:2])
        rows, columns = (max(1, round(side * scale)) for side in pixels.shape[:2])
        self.height, self.width = rows * _PATCH, columns * _PATCH
        self.batch = 64 if sam.device.type == "cuda" else 4
        planes = pixels.to(sam.device).permute(2, 0, 1)[None].float()
        self.planes = interpolate(planes, (self.height, self.width), mode="bilinear", antialias=True)[0]

        positions = {"pos_embed": sam.image_encoder.pos_embed[:, :rows, :columns]}
        for i, block in enumerate(sam.image_encoder.blocks):
            if block.window_size == 0:  # global attention: keep the relative offsets that can occur
                for name, length in (("rel_pos_h", rows), ("rel_pos_w", columns)):
                    offsets = slice(_CANVAS_PATCHES - length, _CANVAS_PATCHES + length - 1)
                    positions[f"blocks.{i}.attn.{name}"] = getattr(block.attn, name)[offsets]
        normalised = (self.planes - sam.pixel_mean) / sam.pixel_std
        with half_on_gpu(sam.device):
            self._embedding = functional_call(sam.image_encoder, positions, (normalised[None],)).float()
        self._positions = sam.prompt_encoder.get_dense_pe()[:, :, :rows, :columns]
        self._sam = sam

    def answers(
        self, points: Tensor, min_quality: float, by_area: bool = False
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Prompts SAM with points (x, y), and yields the masks whose predicted IoU is above `min_quality`.

        Each batch yields logits [M,height/4,width/4], predicted IoUs [M] and slots [M]. A slot (0 to 2) says which of a
        point's three masks this is. The slot of the whole object depends on the weights (ViT-B puts it first), so
        `by_area` numbers the three masks from smallest to largest instead.
        """
        prompts = self._sam.prompt_encoder
        no_mask = prompts.no_mask_embed.weight.view(1, -1, 1, 1)
        for batch in points.to(self._sam.device).split(self.batch) if len(points) else ():
            sparse, _ = prompts((batch[:, None], torch.ones_like(batch[:, :1])), None, None)
            logits, quality = self._sam.mask_decoder(
                self._embedding, self._positions, sparse, no_mask, multimask_output=True
            )
            yield ranked_answers(logits, quality, min_quality, by_area)
