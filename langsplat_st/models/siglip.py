"""Runs SigLIP and SigLIP 2 straight from open_clip's files.

Importing open_clip and making its model takes ten seconds. Here the weights are mapped into memory, so a query reads
only the text half. It also gives access to the image patches, from which many regions can be embedded in one pass.
"""

import html
import re
import string
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import ftfy
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional

from langsplat_st.models.precision import fast_dtype, narrow_linear
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import read_json

_IMAGE_MODELS = r"vit_(base|large|so400m|giantopt)_patch\d+_siglip_\d+"
_WITH_TANH = "patch32|large.*512|so400m_patch16|giantopt"  # timm's models that approximate GELU
_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))
# The names of a transformer layer's two normalisations and four linear maps, in the order of their use.
_TEXT_LAYER = ("ln_1.", "attn.in_proj_", "attn.out_proj.", "ln_2.", "mlp.c_fc.", "mlp.c_proj.")
_IMAGE_LAYER = ("norm1.", "attn.qkv.", "attn.proj.", "norm2.", "mlp.fc1.", "mlp.fc2.")
_TRUNK, _POOL = "visual.trunk.", "visual.trunk.attn_pool."

_Linear = Callable[[str, Tensor], Tensor]


def is_siglip(weights: Path, config: dict[str, Any]) -> bool:
    """Whether `Siglip` can run the model that has this open_clip_config.json."""
    image, text = (config["model_cfg"].get(half) or {} for half in ("vision_cfg", "text_cfg"))
    return bool(
        re.fullmatch(_IMAGE_MODELS, str(image.get("timm_model_name")))
        and (image.get("timm_pool"), image.get("timm_proj")) == ("map", "none")
        and (text.get("pool_type"), text.get("no_causal_mask"), text.get("proj_bias")) == ("last", True, True)
        and text.get("tokenizer_kwargs") == {"clean": "canonicalize"}
        and "preprocess_cfg" in config
        and weights.suffix == ".safetensors"
        and weights.with_name("tokenizer.json").is_file()
    )


class Siglip:
    def __init__(self, weights: Path, config: dict[str, Any], device: torch.device) -> None:
        try:
            self._stored = load_file(weights)
        except SafetensorError as error:
            raise InputError(f"{weights}: the file is cut off or damaged ({error}).") from error
        self._path, self._device = weights, device
        self._text, self._image = config["model_cfg"]["text_cfg"], config["model_cfg"]["vision_cfg"]
        self._placed: dict[tuple[str, torch.dtype], Tensor] = {}
        self._narrow = fast_dtype(device)
        name = self._image["timm_model_name"]
        self._image_heads = 12 if name.startswith("vit_base") else 16
        self._image_gelu = "tanh" if re.search(_WITH_TANH, name) else "none"
        self.side = self._image["image_size"]
        self.context_length: int = self._text["context_length"]
        self.patch = self._stored[f"{_TRUNK}patch_embed.proj.weight"].shape[2]
        self.mean, self.deviation = config["preprocess_cfg"]["mean"], config["preprocess_cfg"]["std"]
        self.logit_scale = float(self._stored["logit_scale"].exp())

    @cached_property
    def is_multilingual(self) -> bool:
        """English models have no token for Chinese characters."""
        return self._tokenizer.token_to_id("<unk>") not in self._tokenizer.encode("\u732b").ids

    def token_count(self, text: str) -> int:
        return sum(self._encoded(text).attention_mask)

    def texts(self, texts: Sequence[str], exact: bool = True) -> Tensor:
        """Embeddings [T,D] of texts that have at most `context_length` tokens. Without `exact`, in 16 bits."""
        tokens = torch.tensor([self._encoded(text).ids for text in texts])
        x = self._stored["text.token_embedding.weight"][tokens].to(self._device)
        x = x + self._weight("text.positional_embedding")
        gelu = (self._text.get("act_kwargs") or {}).get("approximate", "none")
        linear = self._exact if exact else self._fast
        x = self._layers(x, "text.transformer.resblocks", _TEXT_LAYER, self._text["heads"], gelu, linear)
        return self._exact("text.text_projection.", self._normed("text.ln_final.", x[:, -1]))

    def images(self, images: Tensor) -> Tensor:
        """Embeddings [B,D] of normalised images [B,3,H,W] of any size."""
        everything = images.new_ones(1, 1, 1)
        return torch.cat([self.pooled(tokens, everything) for tokens in self.patches(images).float()])

    def patches(self, images: Tensor) -> Tensor:
        """The tokens [B,rows,columns,C] of normalised images [B,3,H,W] of any size."""
        patches = functional.conv2d(images, *self._pair(f"{_TRUNK}patch_embed.proj."), stride=self.patch)
        positions = self._weight(f"{_TRUNK}pos_embed").mT.unflatten(2, (self.side // self.patch, -1))
        if positions.shape[2:] != patches.shape[2:]:
            positions = functional.interpolate(positions, patches.shape[2:], mode="bicubic", antialias=True)
        x = (patches + positions).flatten(2).mT.contiguous()
        x = self._layers(x, f"{_TRUNK}blocks", _IMAGE_LAYER, self._image_heads, self._image_gelu, self._fast)
        return self._normed(f"{_TRUNK}norm.", x).unflatten(1, patches.shape[2:])

    def pooled(self, tokens: Tensor, masks: Tensor) -> Tensor:
        """Embeddings [M,D] of masks [M,H,W] over one image's `tokens` [rows,columns,C].

        The model ends by averaging its patches with attention weights. Here each patch's weight is multiplied by the
        fraction of the patch that the mask covers.
        """
        covered = functional.adaptive_avg_pool2d(masks.float(), (tokens.shape[0], tokens.shape[1])).flatten(1)
        both = self._fast(f"{_POOL}kv.", tokens.flatten(0, 1))
        keys, values = both.unflatten(1, (2, self._image_heads, -1)).permute(1, 2, 0, 3)
        query = self._fast(f"{_POOL}q.", self._weight(f"{_POOL}latent")[0]).view(self._image_heads, 1, -1)
        weights = (keys.shape[2] ** -0.5 * query @ keys.mT + covered.clamp(min=1e-12).log()).softmax(2)
        x = self._fast(f"{_POOL}proj.", (weights @ values).transpose(0, 1).flatten(1))
        hidden = self._fast(f"{_POOL}mlp.fc1.", self._normed(f"{_POOL}norm.", x))
        return x + self._fast(f"{_POOL}mlp.fc2.", functional.gelu(hidden, approximate=self._image_gelu))

    def _encoded(self, text: str) -> Encoding:
        plain = html.unescape(html.unescape(ftfy.fix_text(text))).translate(_PUNCTUATION)
        return self._tokenizer.encode(" ".join(plain.lower().split()))

    def _layers(
        self, x: Tensor, stack: str, names: Sequence[str], heads: int, gelu: str, linear: _Linear
    ) -> Tensor:
        for layer in range(sum(n.startswith(stack) and n.endswith(f"{names[0]}bias") for n in self._stored)):
            norm, qkv, out, second_norm, wider, narrower = (f"{stack}.{layer}.{name}" for name in names)
            split = linear(qkv, self._normed(norm, x)).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            x = x + linear(out, functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2))
            hidden = linear(wider, self._normed(second_norm, x))
            x = x + linear(narrower, functional.gelu(hidden, approximate=gelu))
        return x

    def _exact(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._pair(name))

    def _fast(self, name: str, x: Tensor) -> Tensor:
        if self._narrow is None:
            return self._exact(name, x)
        return narrow_linear(x, self._weight(f"{name}weight", self._narrow), self._weight(f"{name}bias"))

    def _normed(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._pair(name), eps=1e-6)

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weight(f"{name}weight"), self._weight(f"{name}bias")

    def _weight(self, name: str, dtype: torch.dtype = torch.float32) -> Tensor:
        if (name, dtype) not in self._placed:
            self._placed[name, dtype] = self._stored[name].to(self._device, dtype)
        return self._placed[name, dtype]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self._path.with_name("tokenizer.json")))
        padding = read_json(self._path.with_name("tokenizer_config.json"))["pad_token"]
        tokenizer.no_truncation()
        tokenizer.enable_padding(length=self.context_length, pad_id=tokenizer.token_to_id(padding))
        return tokenizer
