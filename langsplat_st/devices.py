"""Turns a device's name into a device that is known to work."""

import torch

from langsplat_st.errors import InputError, SetupError


def resolve(name: str | torch.device) -> torch.device:
    """ "auto" is the first GPU if torch sees one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if int(index or 0) >= torch.cuda.device_count():
        raise SetupError(f"There is no device {name}: torch sees {torch.cuda.device_count()} CUDA GPUs here.")
    return torch.device("cuda", int(index or 0))
