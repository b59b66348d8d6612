"""Shows progress in a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from langsplat_st.support.progress import Progress, silent

_BAR = "{desc} {percentage:3.0f}% |{bar}| {elapsed} so far, {remaining} left{postfix}"


@contextmanager
def progress_bars(choice: Progress | bool = True) -> Iterator[Progress]:
    """Yields a progress callback that draws one bar per stage on standard error.

    If `choice` is False, the callback does nothing. If `choice` is a function, that function is yielded instead.
    """
    if choice is not True:
        yield choice or silent
        return
    bars: list[tqdm] = []

    def report(stage: str, done: float, detail: str) -> None:
        if not bars or bars[-1].desc != stage:
            if bars:
                bars[-1].close()
            # Update rarely when the output is not a terminal, so that a log file is not flooded.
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
