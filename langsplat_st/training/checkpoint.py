"""Saves a run as it goes, so that killing it loses little."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from langsplat_st.formats.arrays import read_arrays, write_arrays

SECONDS_BETWEEN_SAVES = 30.0


class Checkpoint:
    """Its name holds a hash of the run's inputs, so another run neither resumes from it nor overwrites it."""

    def __init__(self, output: Path, fingerprint: str) -> None:
        self.path = output.with_name(f"{output.name}.{fingerprint[:12]}.checkpoint")
        self._saved_at = time.monotonic()

    def load(self) -> tuple[int, dict[str, Tensor]]:
        """The next step and the state before it; or 0 and nothing."""
        if not self.path.exists():
            return 0, {}
        state = {name: torch.from_numpy(array) for name, array in read_arrays(self.path).items()}
        return int(state.pop("next_step")), state

    def save(self, next_step: int, state: dict[str, Tensor]) -> None:
        state = state | {"next_step": torch.tensor(next_step)}
        write_arrays(self.path, {name: tensor.cpu().numpy() for name, tensor in state.items()})
        self._saved_at = time.monotonic()

    def save_if_due(self, next_step: int, state: Callable[[], dict[str, Tensor]]) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save(next_step, state())
