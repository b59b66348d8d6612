"""Tables for people, in which the user's text stays text."""

import re
from collections.abc import Iterable, Sequence


def method_name(spp: int | str | None) -> str:
    return f"{spp} SPP" if isinstance(spp, int) else "sorted"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def literal(text: str) -> str:
    """The text on one line, with what Markdown or HTML would act on escaped."""
    return re.sub(r"([\\`*\[\]<>|&~$:@!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
