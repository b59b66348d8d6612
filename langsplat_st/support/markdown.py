"""Builds Markdown tables, and escapes user text so that it is not interpreted as markup."""

import re
from collections.abc import Iterable, Sequence


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def table_cells(markdown: str) -> list[list[str]]:
    """The plain text of the cells of the first table that `markdown_table` wrote, with its header first."""
    lines = re.findall(r"^\| (.*) \|$", markdown[markdown.index("| ") :].partition("\n\n")[0], re.M)
    return [[re.sub(r"\\(.)", r"\1", cell) for cell in line.split(" | ")] for line in lines[:1] + lines[2:]]


def literal(text: str) -> str:
    """Returns the text on one line, with Markdown and HTML special characters escaped."""
    return re.sub(r"([\\`*\[\]<>|&~$:@!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
