"""Unpacks zip archives."""

import lzma
import zipfile
import zlib
from pathlib import Path

from langsplat_st.support.errors import InputError

MAX_UNPACKED_BYTES = 50 * 10**9

_READABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # an entry's flags
_UNIX_AND_MACOS = (3, 19)  # the systems that an entry can say it was made on


def unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = opened.infolist()
            _require_unpackable(archive, entries)
            for entry in entries:
                entry.filename = _path_of(entry)
            opened.extractall(folder, entries)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{archive}: this is not a whole zip archive ({error}).") from error


def _require_unpackable(archive: Path, entries: list[zipfile.ZipInfo]) -> None:
    size = sum(entry.file_size for entry in entries)
    if size > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES / 1e9
        raise InputError(f"{archive}: it unpacks to {size / 1e9:,.0f} GB, and the limit is {limit:.0f}.")
    for entry in entries:
        if entry.flag_bits & _ENCRYPTED:
            raise InputError(f"{archive}: it needs a password. Unpack it first, and give the folder.")
        if entry.compress_type not in _READABLE:
            method = _OTHER_METHODS.get(entry.compress_type, f"method {entry.compress_type}")
            raise InputError(
                f"{archive}: it is compressed with {method}, which cannot be read here. Unpack it first, and give "
                "the folder."
            )


def _path_of(entry: zipfile.ZipInfo) -> str:
    """The path that the system which made the entry meant.

    zipfile takes a name with no flag to be in the DOS code page, which is true only of zips from Windows. Some of those
    have backslashes between their folders.
    """
    name = entry.filename
    if entry.create_system in _UNIX_AND_MACOS and not entry.flag_bits & _UTF8_NAME:
        name = entry.orig_filename.encode("cp437").decode(errors="replace")
    return name.replace("\\", "/")
