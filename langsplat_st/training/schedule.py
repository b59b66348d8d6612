"""The settings of a training run, and how they change from step to step."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from langsplat_st.raster import checks
from langsplat_st.support.errors import InputError

_PAPER_RATES = {
    "means": 1.6e-4,
    "quats": 1e-3,
    "scales": 5e-3,
    "opacities": 0.05,
    "sh0": 2.5e-3,
    "shN": 2.5e-3 / 20,
}
_BRISK_RATES = {"means": 6.4e-4, "quats": 4e-3, "scales": 1.6e-2, "opacities": 0.08, "sh0": 1e-2, "shN": 2e-3}
_SETTLING_SHARE = 0.35  # the final fraction of a brisk run's steps, in which its rates fall

_MOST_NARROWING = 0.7
_TABLE_TOP_VIEWS, _LARGEST_PLACE = 20, 6  # a place counts as no more than so many table tops


@dataclass(frozen=True)
class Schedule:
    steps: int
    size: int  # photos are reduced to this longer side
    max_gaussians: int
    fits_memory: bool = False  # whether `max_gaussians` is lowered to what a GPU has room for
    spp: int | None = None  # None trains through sorted blending
    resolve: bool = False
    fine_tuning: bool = False  # no density control, and positions move slowly
    coarse_share: float = 0.0  # the initial fraction of the steps that trains at half resolution
    brisk: bool = False  # for a short run: higher learning rates that fall at the end, and more densification
    noise_penalty: bool = True  # with `spp`: also lower the variance of the samples
    seed: int = 0
    depth: str = "center"
    # Which of `steps` and `max_gaussians` are for a table top, and grow with the place.
    growing: tuple[str, ...] = ()
    narrowing: float = (
        0.0  # how hard Gaussians that are too wide are made narrower, in learning rates of the scales
    )

    def for_place(self, views: int) -> "Schedule":
        """The schedule for a place that takes this many photos to cover.

        In a short run, a house's plain walls would be left to a few wide, faint Gaussians. A table top has enough of
        them already, and narrowing would only lower its PSNR.
        """
        size = min(_LARGEST_PLACE, max(1, views / _TABLE_TOP_VIEWS))
        grown: dict[str, Any] = {
            "steps": round(self.steps * size**0.5 / 100) * 100,
            "max_gaussians": round(self.max_gaussians * size),
        }
        narrowing = _MOST_NARROWING * min(1, size - 1) * self.brisk
        return replace(self, growing=(), narrowing=narrowing, **{name: grown[name] for name in self.growing})

    @property
    def refine_steps(self) -> range:
        """The steps that densify and prune: every 100th, between 500 and 15,000 in a full 30,000-step run."""
        if self.fine_tuning:
            return range(0, 0, 100)
        return range(
            min(500, self.steps // 1000 * 100) + 100, int(self.steps * (0.7 if self.brisk else 0.5)), 100
        )

    def sh_degree(self, step: int) -> int:
        """The harmonics degree at a step. It rises every 1,000 steps, or faster in a short run, up to 3.

        Harmonics would take much of the time of a step at half resolution, so they wait until those are over.
        """
        if self.coarse_share:
            return 0 if self.size_at(step) < 1 else 3
        return min(3, step // max(1, min(1000, self.steps // 5)))

    def rates(self, step: int, extent: float) -> dict[str, float]:
        """The learning rate of each parameter at a step. `extent` is the scene's."""
        rates = _BRISK_RATES if self.brisk else _PAPER_RATES
        settling = min(1, max(0.03, (1 - step / self.steps) / _SETTLING_SHARE)) if self.brisk else 1
        means = rates["means"] * (0.1 if self.fine_tuning else 0.01 ** (step / self.steps))
        return {name: settling * rate for name, rate in rates.items()} | {"means": extent * means}

    def size_at(self, step: int) -> float:
        return 0.5 if step < self.coarse_share * self.steps else 1.0


_ON_GPU = Schedule(steps=30_000, size=1600, max_gaussians=3_000_000, fits_memory=True)  # as in the 3DGS paper
_ON_CPU = Schedule(
    steps=3_000,
    size=512,
    max_gaussians=100_000,
    coarse_share=0.6,
    brisk=True,
    growing=("steps", "max_gaussians"),
)
_FINE_TUNING_STEPS = 1000


def default_schedule(device: torch.device, fine_tuning: bool = False, **changes: Any) -> Schedule:
    """Returns the full schedule for a GPU or a short one for a CPU. `changes` that are not None override fields."""
    schedule = _ON_GPU if device.type == "cuda" else _ON_CPU
    if fine_tuning:
        schedule = replace(
            schedule, steps=_FINE_TUNING_STEPS, fine_tuning=True, coarse_share=0.0, brisk=False, growing=()
        )
    changes = {name: value for name, value in changes.items() if value is not None}
    schedule = replace(
        schedule,
        growing=tuple(name for name in schedule.growing if name not in changes),
        fits_memory=schedule.fits_memory and "max_gaussians" not in changes,
        **changes,
    )
    for name, least in (("steps", 1), ("size", 16), ("max_gaussians", 100), ("seed", 0)):
        checks.integer(name, getattr(schedule, name), least, 2**31)
    if schedule.spp is not None:
        checks.integer("spp", schedule.spp, 1, checks.MAX_SPP)
    checks.resolvable(schedule.resolve, schedule.spp, schedule.depth)
    if schedule.depth != "center" and (schedule.depth != "plane" or schedule.spp is None):
        raise InputError('Training has gradients for `depth="center"`, and for `depth="plane"` with `spp`.')
    return schedule
