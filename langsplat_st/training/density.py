"""Densification and pruning: gsplat's DefaultStrategy, plus a cap on the Gaussian count and a working opacity reset."""

from typing import Any

import torch
from gsplat.strategy import DefaultStrategy, ops
from torch import Tensor

from langsplat_st.training.model import TrainableSplats
from langsplat_st.training.schedule import Schedule

_STATISTICS = ("grad2d", "count")


class DensityControl:
    def __init__(
        self, schedule: Schedule, extent: float, saved: dict[str, Tensor], device: torch.device
    ) -> None:
        self._schedule, refining = schedule, schedule.refine_steps
        self._strategy = DefaultStrategy(
            refine_start_iter=refining.start - 1, refine_stop_iter=refining.stop, refine_every=refining.step
        )
        self._state = self._strategy.initialize_state(extent)
        self._state |= {name: saved[name].to(device).clone() for name in _STATISTICS if name in saved}

    def state(self) -> dict[str, Tensor]:
        return {name: self._state[name] for name in _STATISTICS if self._state[name] is not None}

    def watch(self, model: TrainableSplats, step: int, meta: dict[str, Any]) -> None:
        """Retains the screen-space gradients that densification needs. Call it before the backward pass."""
        self._strategy.step_pre_backward(model.parameters, model.optimizers, self._state, step, meta)

    def refine(self, model: TrainableSplats, step: int, meta: dict[str, Any]) -> None:
        """Accumulates gradient statistics, and densifies and prunes when due. Call it after the optimisers' step."""
        strategy, arguments = self._strategy, (model.parameters, model.optimizers, self._state)
        if step not in self._schedule.refine_steps:
            return self._note(meta) if step < self._schedule.refine_steps.stop else None
        self._keep_within_cap(len(model), meta)
        device = meta["means2d"].device
        # Splitting uses torch's global generator. Seeding it per step makes a resumed run match an uninterrupted one.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(self._schedule.seed + step)
            strategy.step_post_backward(*arguments, step, meta)
        # gsplat 1.5.3 intends to reset opacities itself, but its condition is never true.
        if step % strategy.reset_every == 0:
            ops.reset_opa(*arguments, value=2 * strategy.prune_opa)

    def _note(self, meta: dict[str, Any]) -> None:
        """Adds to the statistics as the strategy would, but in a quarter of its operations, and waiting for no GPU."""
        x, y = meta["means2d"].grad[0].unbind(1)  # zero out of view
        for name in _STATISTICS:
            if self._state[name] is None:
                self._state[name] = x.new_zeros(len(x))
        self._state["grad2d"].add_(
            torch.hypot(x, y * (meta["height"] / meta["width"])), alpha=meta["width"] / 2
        )
        self._state["count"].add_(meta["radii"][0, :, 0] > 0)

    def _keep_within_cap(self, count: int, meta: dict[str, Any]) -> None:
        """Limits the next densification so that the count stays within `max_gaussians`.

        Each clone or split adds one Gaussian, so only as many may densify as there is room for. The Gaussians with the
        largest mean gradient stay eligible. The rest have their gradients zeroed, which puts them below the gradient
        threshold.
        """
        room = max(0, self._schedule.max_gaussians - count)
        mean_gradient = self._state["grad2d"] / self._state["count"].clamp(min=1)
        excluded = mean_gradient.argsort(descending=True, stable=True)[room:]
        self._state["grad2d"][excluded] = 0
        meta["means2d"].grad[:, excluded] = 0  # the strategy has not accumulated this step's gradient yet


def within_cap(state: dict[str, Tensor], most: int) -> dict[str, Tensor]:
    """A model's or a checkpoint's state, less its faintest Gaussians if it has too many. Ties go at random."""
    if (count := len(state["means"])) <= most:
        return state
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    kept = shuffled[state["opacities"][shuffled].argsort(descending=True, stable=True)[:most]].sort().values
    return {name: values[kept] if values.shape[:1] == (count,) else values for name, values in state.items()}
