"""The settings of a training run, and how they change from step to step."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from langsplat_st.raster import checks
from langsplat_st.support.errors import InputError


@dataclass(frozen=True)
class Schedule:
    steps: int
    size: int  # photos are reduced to this longer side
    max_gaussians: int
    spp: int | None = None  # None trains through sorted blending
    fine_tuning: bool = False  # no density control, and positions move slowly
    coarse_share: float = 0.0  # the initial fraction of the steps that trains at half resolution
    noise_penalty: bool = True  # with `spp`: also lower the variance of the samples
    seed: int = 0
    depth: str = "center"

    @property
    def refine_steps(self) -> range:
        """The steps that densify and prune: every 100th, between 500 and 15,000 in a full 30,000-step run."""
        if self.fine_tuning:
            return range(0, 0, 100)
        return range(min(500, self.steps // 1000 * 100) + 100, self.steps // 2, 100)

    def sh_degree(self, step: int) -> int:
        """The harmonics degree at a step. It rises every 1,000 steps, or faster in a short run, up to 3."""
        return min(3, step // max(1, min(1000, self.steps // 5)))

    def position_rate(self, step: int) -> float:
        """The learning rate of the means at a step, in units of the scene's extent."""
        return 1.6e-5 if self.fine_tuning else 1.6e-4 * 0.01 ** (step / self.steps)

    def size_at(self, step: int) -> float:
        return 0.5 if step < self.coarse_share * self.steps else 1.0


_ON_GPU = Schedule(steps=30_000, size=1600, max_gaussians=3_000_000)  # as in the 3DGS paper
_ON_CPU = Schedule(steps=5_000, size=512, max_gaussians=100_000, coarse_share=0.3)
_FINE_TUNING_STEPS = 1000


def default_schedule(device: torch.device, fine_tuning: bool = False, **changes: Any) -> Schedule:
    """Returns the full schedule for a GPU or a short one for a CPU. `changes` that are not None override fields."""
    schedule = _ON_GPU if device.type == "cuda" else _ON_CPU
    if fine_tuning:
        schedule = replace(schedule, steps=_FINE_TUNING_STEPS, fine_tuning=True, coarse_share=0.0)
    schedule = replace(schedule, **{name: value for name, value in changes.items() if value is not None})
    for name, least in (("steps", 1), ("size", 16), ("max_gaussians", 100), ("seed", 0)):
        checks.integer(name, getattr(schedule, name), least, 2**31)
    if schedule.spp is not None:
        checks.integer("spp", schedule.spp, 1, checks.MAX_SPP)
    if schedule.depth != "center" and (schedule.depth != "plane" or schedule.spp is None):
        raise InputError('Training has gradients for `depth="center"`, and for `depth="plane"` with `spp`.')
    return schedule
