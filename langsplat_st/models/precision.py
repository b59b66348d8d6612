"""Runs a model's large matrix products in 16 bits where the hardware has instructions for them.

On a CPU only the linear layers change. Casting a whole transformer gains little there, because attention, GELU and
normalisation get slower in bfloat16 by about as much as the products get faster.
"""

import platform
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


class _NarrowLinear(nn.Module):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight.to(dtype), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return narrow_linear(x, self.weight, self.bias)


def narrow_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A linear map with 16-bit weights. The result is float32."""
    product = nn.functional.linear(x.to(weight.dtype), weight).float()
    return product if bias is None else product.add_(bias)


def fast_dtype(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if platform.machine() == "x86_64":
        native = torch.cpu._is_avx512_bf16_supported()
    else:
        native = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else None


def narrow_linear_layers(model: nn.Module, device: torch.device) -> None:
    """Converts linear layers to 16 bits in place, for inference only. The model must already be on its device."""
    dtype = fast_dtype(device)
    if dtype is None:
        return
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, _NarrowLinear(child, dtype))


def half_precision(device: torch.device) -> AbstractContextManager:
    """Runs everything in 16 bits, on any device that has instructions for it."""
    dtype = fast_dtype(device)
    return torch.autocast(device.type, dtype) if dtype else nullcontext()


def half_on_gpu(device: torch.device) -> AbstractContextManager:
    """An autocast context that also runs an image encoder's attention and convolutions in 16 bits on a GPU."""
    return torch.autocast("cuda", fast_dtype(device)) if device.type == "cuda" else nullcontext()
