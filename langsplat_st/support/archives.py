"""Unpacks zip archives."""

import zipfile
import zlib
from pathlib import Path

from langsplat_st.support.errors import InputError

MAX_UNPACKED_BYTES = 50 * 10**9


def unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            size = sum(entry.file_size for entry in opened.infolist())
            if size > MAX_UNPACKED_BYTES:
                limit = MAX_UNPACKED_BYTES / 1e9
                raise InputError(
                    f"{archive}: it unpacks to {size / 1e9:,.0f} GB, and the limit is {limit:.0f}."
                )
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive}: this is not a whole zip archive ({error}).") from error
