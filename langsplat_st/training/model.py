"""Splats before activation, with their optimisers, in the shape that gsplat's strategies expect."""

import math

import torch
from torch import Tensor, nn

from langsplat_st.geometry import Splats

_NAMES = ("means", "quats", "scales", "opacities", "sh0", "shN")
_ADAM = ("step", "exp_avg", "exp_avg_sq")


class TrainableSplats:
    def __init__(self, values: dict[str, Tensor], device: torch.device) -> None:
        """`values` is from `unactivated` or `state`."""
        self.parameters = {
            name: nn.Parameter(values[name].to(device).contiguous().clone()) for name in _NAMES
        }
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        for name, parameter in self.parameters.items():
            optimizer = self.optimizers[name] = torch.optim.Adam([parameter], 0.0, eps=1e-15, fused=True)
            if f"{name}.step" in values:
                optimizer.state[parameter] = {
                    key: values[f"{name}.{key}"].to(device).clone() for key in _ADAM
                }
                optimizer.state[parameter]["step"].squeeze_()

    def __len__(self) -> int:
        return len(self.parameters["means"])

    def splats(self, with_harmonics: bool = True) -> Splats:
        """Returns the activated splats, attached to the autograd graph."""
        p = self.parameters
        sh = torch.cat([p["sh0"], p["shN"]], dim=1) if with_harmonics else p["sh0"]
        return Splats(p["means"], p["quats"], p["scales"].exp(), p["opacities"].sigmoid(), sh)

    def harmonics(self, degree: int | None) -> tuple[Tensor | tuple[Tensor, Tensor], int]:
        """The `colors` and the `sh_degree` that render up to `degree`, or by default all. Nothing is copied."""
        first, rest = self.parameters["sh0"], self.parameters["shN"]
        stored = math.isqrt(1 + rest.shape[1]) - 1
        degree = stored if degree is None else min(degree, stored)
        return (first, rest) if degree else first, degree

    def descend(self, rates: dict[str, float]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = rates[name]
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def narrow(self, amounts: Tensor) -> None:
        """Lowers the logarithms of the scales by `amounts` [N,3]."""
        self.parameters["scales"].sub_(amounts)

    def state(self) -> dict[str, Tensor]:
        values = {name: parameter.detach() for name, parameter in self.parameters.items()}
        for name, parameter in self.parameters.items():
            values |= {
                f"{name}.{key}": value for key, value in self.optimizers[name].state[parameter].items()
            }
        return values


def unactivated(splats: Splats) -> dict[str, Tensor]:
    return {
        "means": splats.means,
        "quats": splats.quats,
        "scales": splats.scales.clamp(min=1e-20).log(),
        "opacities": splats.opacities.logit(eps=1e-6),
        "sh0": splats.sh[:, :1],
        "shN": splats.sh[:, 1:],
    }
