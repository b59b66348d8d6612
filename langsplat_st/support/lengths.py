"""Writes lengths and positions as text. A scene may be in any unit, and far from the origin."""

import math


def length_text(value: float, extent: float, digits: int) -> str:
    """`value`, with the decimals that give `digits` significant digits of `extent`, the size of what it describes."""
    reference = extent or abs(value)
    if not 0 < reference < math.inf:
        return f"{value:g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(reference)))
    text = f"{value:z.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
