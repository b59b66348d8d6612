"""Keeps users' text from being run by a spreadsheet."""


def formula_escaped(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
