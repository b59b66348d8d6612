"""Prints command results, and rewrites library messages to name command-line flags."""

import json
import logging
import re
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from langsplat_st.support.texts import readable

_ARGUMENT = re.compile(r'`(\w+)(?:="?([^`"]*)"?)?`')


def show(result: dict[str, Any], sentence: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else readable(sentence), flush=True)


def with_flags(message: str, flags: Mapping[str, str]) -> str:
    """Rewrites the Python arguments that a library message names as the running command's flags.

    For example, `hold_out` becomes --hold-out, `depth="plane"` becomes --depth plane, and
    `reuse_features=False` becomes --no-reuse-features. `flags` gives each argument's flag.
    """

    def rewritten(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value == "False":
            return flags[name].replace("--", "--no-", 1)
        return flags[name] if value in (None, "True") else f"{flags[name]} {value}"

    return _ARGUMENT.sub(rewritten, message)


class NoteHandler(logging.StreamHandler):
    """Writes to standard error, on a line of its own even while a progress bar is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode(self.stream):
            super().emit(record)


class NoteFormatter(logging.Formatter):
    """Formats the library's log messages through `with_flags`."""

    def __init__(self, flags: Mapping[str, str]) -> None:
        super().__init__()
        self._flags = flags

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record), self._flags)
