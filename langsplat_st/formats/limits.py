"""Size limits for splat files. Each limit is checked before the memory is allocated."""

from langsplat_st.support.errors import InputError

MAX_GAUSSIANS = 100_000_000
MAX_UNPACKED_BYTES = 4 * 2**30  # the decompressed size of a compressed file
CUT_OFF = "the file is cut off: it holds less than its header lists"


def require_count(count: int) -> None:
    if count > MAX_GAUSSIANS:
        raise InputError(f"its header claims {count:,} Gaussians, and the limit is {MAX_GAUSSIANS:,}")


def require_unpacked(size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        raise InputError(f"it unpacks to {size / 2**20:,.0f} MB, past the limit of {limit / 2**20:,.0f} MB")
