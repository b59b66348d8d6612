"""Small files in the user's cache, which several processes may write at once. A damaged one counts as missing."""

import hashlib
from contextlib import suppress
from pathlib import Path

from langsplat_st.support.errors import InputError
from langsplat_st.support.safe_writes import write_file
from langsplat_st.support.user_folders import cache_folder


def path_for(kind: str, *key: object) -> Path:
    """`key` holds everything that the contents depend on."""
    return cache_folder() / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def write(path: Path, contents: bytes) -> None:
    with suppress(InputError, OSError):  # the cache may be read-only, or the disk full
        write_file(path, hashlib.sha256(contents).digest() + contents)
