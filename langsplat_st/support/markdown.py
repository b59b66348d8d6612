"""Builds Markdown tables, and escapes user text so that it is not interpreted as markup."""

import re
from collections.abc import Iterable, Sequence


def method_name(spp: int | str | None) -> str:
    return f"{spp} SPP" if isinstance(spp, int) else "sorted"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def literal(text: str) -> str:
    """Returns the text on one line, with Markdown and HTML special characters escaped."""
    return re.sub(r"([\\`*\[\]<>|&~$:@!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
