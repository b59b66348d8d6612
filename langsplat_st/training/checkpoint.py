"""Saves training state periodically, so that an interrupted run can resume."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from langsplat_st.support.arrays import read_arrays, write_arrays
from langsplat_st.support.errors import InputError

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 30.0


class Checkpoint:
    """The checkpoint file of one training run.

    The file name includes a hash of the run's inputs, so a different run neither resumes from it nor overwrites it.

    State on a GPU can be gigabytes, so a background thread writes it while training continues. Save inside a `with`
    block, which waits for that thread on exit.
    """

    def __init__(self, output: Path, fingerprint: str) -> None:
        self.path = output.with_name(f"{output.name}.{fingerprint[:12]}.checkpoint")
        self._saved_at = time.monotonic()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._writer.shutdown()

    def load(self) -> tuple[int, dict[str, Tensor]]:
        """Returns the step to resume from and the saved state, or (0, {}) if there is no checkpoint."""
        if not self.path.exists():
            return 0, {}
        try:
            state = {name: torch.from_numpy(array) for name, array in read_arrays(self.path).items()}
        except InputError:
            log.warning("%s is cut off or damaged, so training starts from the beginning.", self.path)
            return 0, {}
        return int(state.pop("next_step")), state

    def save_if_due(self, next_step: int, state: Callable[[], dict[str, Tensor]]) -> None:
        if self._writing is not None:
            if not self._writing.done():
                return
            self._writing.result()  # re-raises any error from the background write, such as a full disk
            self._writing = None
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self._save(state() | {"next_step": torch.tensor(next_step)})

    def _save(self, state: dict[str, Tensor]) -> None:
        gpu = next((tensor.device for tensor in state.values() if tensor.is_cuda), None)
        size = sum(tensor.nbytes for tensor in state.values())
        if gpu is None or 2 * size > torch.cuda.mem_get_info(gpu)[0]:
            return self._write(state)
        # The clones are queued before the next step's kernels, so they hold this step's values. They are copied to the
        # CPU on a separate CUDA stream, in parallel with training.
        snapshot = {name: tensor.clone() for name, tensor in state.items()}
        stream = torch.cuda.Stream(gpu)
        stream.wait_stream(torch.cuda.current_stream(gpu))
        self._writing = self._writer.submit(self._write, snapshot, stream)

    def _write(self, state: dict[str, Tensor], stream: torch.cuda.Stream | None = None) -> None:
        with nullcontext() if stream is None else torch.cuda.stream(stream):
            arrays = {name: tensor.cpu().numpy() for name, tensor in state.items()}
        write_arrays(self.path, arrays)
        self._saved_at = time.monotonic()
