"""Says how long a whole build will take.

Each stage has an expected cost, in seconds on the core of a reference machine. The time that the finished work really
took then corrects the rest. Training and the models are corrected apart, since they need different hardware.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from langsplat_st.building.settings import Settings
from langsplat_st.models.precision import fast_dtype
from langsplat_st.support.progress import Progress
from langsplat_st.training.schedule import Schedule

log = logging.getLogger(__name__)

_STEP, _STEP_BY_GAUSSIAN = 0.043, 0.037e-5  # a step of training
_BRISK_POWER = 1.65  # a short run's later steps are slower: its elapsed time grows as this power of its steps
_VIEW, _OUTLINES = 2.9, 0.3  # segmenting a view of 512 pixels, and outlining in it for one round
_SEGMENTS, _SEGMENTS_BY_VIEW = 250, 15  # that are embedded
_CROP, _POOLING, _CHOOSING, _WORDS = 0.15, 0.1, 0.012, 180  # for each segment; and for the bank of words
_PRODUCTS, _REFERENCE_FLOPS = 0.6, 155e9  # the share of the models' time in matrix products, and their speed
_THREADS_POWER = 0.6  # how the rest gains from more threads
_MEMORY = 0.1  # of all the expected work: how much of it the pace is averaged over
_PRIOR = (
    10.0  # seconds of work that are taken to have gone as expected, since the first view also loads a model
)
_ANNOUNCED_AFTER = 10  # seconds


@dataclass
class _Pace:
    """Real seconds for each expected one. Old work is forgotten, since a resumed build races through its start."""

    real: float = _PRIOR
    expected: float = _PRIOR

    def add(self, real: float, expected: float, memory: float) -> None:
        kept = 0.5 ** (expected / memory)
        self.real, self.expected = kept * self.real + real, kept * self.expected + expected


class Forecast:
    """A `Progress` that adds the time left in the whole build to each report, once it has been told what is to come."""

    def __init__(
        self,
        progress: Progress,
        settings: Settings,
        device: torch.device,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._progress, self._settings, self._device, self._clock = progress, settings, device, clock
        self._costs, self._done, self._power = dict[str, float](), dict[str, float](), 1.0
        self._paces = {is_training: _Pace() for is_training in (True, False)}
        self._last, self._announcement = clock(), clock() + _ANNOUNCED_AFTER

    def expect_training(self, schedule: Schedule) -> None:
        step = (_STEP + _STEP_BY_GAUSSIAN * schedule.max_gaussians) * (schedule.size / 512) ** 2
        self._costs["Training"] = schedule.steps * step / torch.get_num_threads() ** _THREADS_POWER
        self._power = _BRISK_POWER if schedule.brisk else 1.0

    def expect_models(self, views: int, embeds_words: bool = False) -> None:
        """Expects a field of segments from this many first views. A later call corrects an earlier one."""
        looking, view = self._settings.looking, _VIEW * (self._settings.segmenter.size / 512) ** 2
        further, segments = looking.further_views(views), _SEGMENTS + _SEGMENTS_BY_VIEW * views
        costs = {"Segmenting": view * views}
        for turn in range(1, looking.rounds + 2):
            costs[f"Outlining, round {turn}"] = _OUTLINES * (views + (turn - 1) * further)
            costs[f"Looking again, round {turn}"] = view * further * (turn <= looking.rounds)
        costs |= {"Embedding": _CROP * segments, "Pooling": _POOLING * segments}
        costs |= {"Embedding words": _WORDS * embeds_words, "Choosing things": _CHOOSING * segments}
        slowness = _PRODUCTS * _REFERENCE_FLOPS / _flops(self._device)
        slowness += (1 - _PRODUCTS) / torch.get_num_threads() ** _THREADS_POWER
        self._costs |= {stage: slowness * cost for stage, cost in costs.items()}
        self._last, self._announcement = (
            self._clock(),
            max(self._announcement, self._clock() + _ANNOUNCED_AFTER),
        )

    def __call__(self, stage: str, done: float, detail: str) -> None:
        now = self._clock()
        if stage not in self._costs:
            self._last = now
            return self._progress(stage, done, detail)
        share = done**self._power if stage == "Training" else done
        if progressed := share - self._done.get(stage, share):
            memory = _MEMORY * sum(self._costs.values())
            self._paces[stage == "Training"].add(now - self._last, progressed * self._costs[stage], memory)
            self._last = now
        stages = list(self._costs)
        self._done |= dict.fromkeys(stages[: stages.index(stage)], 1.0) | {stage: share}
        left = _in_words(self.seconds_left())
        if self._announcement <= now < torch.inf:
            log.info("The build should take %s more.", left)
            self._announcement = torch.inf
        return self._progress(stage, done, f"{detail}; {left} left in all".removeprefix("; "))

    def seconds_left(self) -> float:
        paces = {kind: pace.real / pace.expected for kind, pace in self._paces.items()}
        return sum(
            cost * (1 - self._done.get(stage, 0)) * paces[stage == "Training"]
            for stage, cost in self._costs.items()
        )


def _in_words(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 120:
        return f"about {round(minutes / 60)} hours"
    return f"about {minutes} minutes" if minutes > 1 else "about a minute"


def _flops(device: torch.device) -> float:
    """The speed of matrix products in the precision that the models use, from the best of three small ones."""
    matrix, seconds = torch.ones(768, 768, dtype=fast_dtype(device) or torch.float32, device=device), []
    for _ in range(3):
        start = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * 768**3 / min(seconds)
