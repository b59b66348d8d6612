"""What the commands print: results on standard output, progress on standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from langsplat_st.progress import Progress

_BAR = "{desc} {percentage:3.0f}% |{bar}| {elapsed} so far, {remaining} left{postfix}"


def show(result: dict[str, Any], sentence: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else sentence, flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar with the time left for each stage in turn."""
    bars: list[tqdm] = []

    def report(stage: str, done: float, detail: str) -> None:
        if not bars or bars[-1].desc != stage:
            if bars:
                bars[-1].close()
            # A log file gets a line now and then, not ten a second.
            interval = 0.2 if sys.stderr.isatty() else 10
            bars.append(
                tqdm(
                    desc=stage,
                    total=1,
                    initial=done,
                    bar_format=_BAR,
                    mininterval=interval,
                    miniters=0,
                    smoothing=0.02,
                )
            )
        bars[-1].set_postfix_str(detail, refresh=False)
        bars[-1].update(done - bars[-1].n)

    try:
        yield report
    finally:
        for bar in bars:
            bar.close()
