"""Size limits for splat files. Each limit is checked before the memory is allocated."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from langsplat_st.support.errors import InputError

MAX_GAUSSIANS = 100_000_000
MAX_UNPACKED_BYTES = 4 * 2**30  # the decompressed size of a compressed file
CUT_OFF = "the file is cut off: it holds less than its header lists"


_lowered: ContextVar[int | None] = ContextVar("most_gaussians", default=None)


@contextmanager
def at_most(gaussians: int) -> Iterator[None]:
    """Lowers the limit for the files that this thread reads."""
    token = _lowered.set(gaussians)
    try:
        yield
    finally:
        _lowered.reset(token)


def require_count(count: int) -> None:
    if count > (most := _lowered.get() or MAX_GAUSSIANS):
        raise InputError(f"its header claims {count:,} Gaussians, and the limit is {most:,}")


def require_unpacked(size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        raise InputError(f"it unpacks to {size / 2**20:,.0f} MB, past the limit of {limit / 2**20:,.0f} MB")
