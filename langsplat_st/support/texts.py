"""Arguments and file names may hold bytes that are not UTF-8. Python passes those on as lone surrogates."""

import re

from langsplat_st.support.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")


def readable(text: str) -> str:
    """The text with a replacement character for each such byte, so that it can be stored and shown."""
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def require_utf8(text: str, subject: str) -> None:
    if text != readable(text):
        raise InputError(f"{subject} has bytes that are not UTF-8: {readable(text)!r}. Give it in UTF-8.")
