"""What the comments of a splat file say about drawing and placing its Gaussians.

Comments are free text, and may hold anything, such as an owner's address. So one counts as understood only if the
whole of it has a known form.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from langsplat_st.geometry import Splats

Direction = tuple[float, float, float]

_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
_NUMBERS = rf"[(\[]? ?{_NUMBER}(?:[ ,;]+{_NUMBER}){{0,15}} ?[)\]]?"
_EPSG = r"epsg[ :=]*\d+(?:\+\d+)?"
_REFERENCE_SYSTEM = "|".join(
    [
        _EPSG,
        r"\d+",
        r"(?:wgs ?84[ /]*)?utm[ _]?(?:zone )?\d+ ?[ns]?|wgs ?84",
        r"(?:proj|geog|geoc|geod|compd_|compound)cr?s\[.*\]",  # well-known text
        r"\+proj=\w+(?: \+\w+(?:=\S+)?)*",
    ]
)


def _forms(values_by_key: dict[str, str]) -> re.Pattern[str]:
    """Matches "key value", "key: value" and "key=value". A _ in a key stands for any separator, or none."""
    forms = (f"(?:{key.replace('_', '[ _.-]?')})[ :=]+(?:{value})" for key, value in values_by_key.items())
    return re.compile("|".join(forms), re.IGNORECASE | re.ASCII)


_DRAWING = _forms(
    {
        "splat_render_mode": "default|mip|2dgs",
        "(?:postshot_)?anti_alias(?:ed|ing)": "[01]|true|false",
        "sh_degree": r"\d",
        "(?:postshot_)?colou?r_(?:space|eotf)": "s?rgb|linear(?:[ _]?s?rgb)?",
        "units?": "(?:milli|centi|kilo)?met(?:er|re)s?|[mck]?m|feet|foot|ft|inch(?:es)?",
    }
)
_PLACING = _forms(
    {
        "(?:global_|geo_)?(?:offset|shift|scale|origin|translation|rotation|transform)(?:_[xyz])?": _NUMBERS,
        "[xyz]_(?:offset|shift|scale)|lat(?:itude)?|lon(?:gitude)?|alt(?:itude)?": _NUMBER,
        "epsg|crs|srs|wkt|proj4?|projection|coordinate_system": _REFERENCE_SYSTEM,
        "coordinate_(?:system|frame)": "[rl][ud][fb]|opencv|opengl|colmap",
    }
)
_VERTICAL = _forms({"vertical_axis|up_axis|up": rf"(?P<sign>[+-]?)(?P<axis>[xyz])|(?P<vector>{_NUMBERS})"})
_SAME_UP_COSINE = math.cos(math.radians(30))  # an estimate of up is never exactly what the file declares


def declared_up(comments: Iterable[str]) -> Direction | None:
    """The up direction that a comment such as nerfstudio's "Vertical Axis: z" gives.

    A "y" with no sign gives none. Brush writes that whichever way a scene leans, and means -y, which is assumed anyway.
    """
    for found in filter(None, map(_VERTICAL.fullmatch, comments)):
        if found["vector"]:
            numbers = [float(number) for number in re.findall(_NUMBER, found["vector"], re.IGNORECASE)]
        elif found["sign"] or found["axis"].lower() != "y":
            numbers = [float(f"{found['sign']}1") if axis == found["axis"].lower() else 0.0 for axis in "xyz"]
        else:
            continue
        if len(numbers) == 3 and 0 < (length := math.hypot(*numbers)) < math.inf:
            return numbers[0] / length, numbers[1] / length, numbers[2] / length
    return None


def understood(comments: Iterable[str]) -> tuple[str, ...]:
    """The comments that say how to draw or place the Gaussians."""
    return tuple(text for text in comments if any(f.fullmatch(text) for f in (_DRAWING, _PLACING, _VERTICAL)))


def for_others(splats: Splats) -> Splats:
    """The splats with only the comments that someone who is given them needs."""
    return replace(splats, comments=understood(splats.comments))


def without_place(comments: Iterable[str]) -> tuple[str, ...]:
    """The comments that still hold once the Gaussians have been moved or turned."""
    return tuple(text for text in without_up(comments) if not _PLACING.fullmatch(text))


def without_up(comments: Iterable[str]) -> tuple[str, ...]:
    return tuple(text for text in comments if not _VERTICAL.fullmatch(text))


def agreeing_with(up: Direction | None, comments: tuple[str, ...]) -> tuple[str, ...]:
    """The comments, without the vertical axis if `up` contradicts it."""
    if up is None:
        return comments
    declared = declared_up(comments) or (0, -1, 0)
    agrees = sum(a * b for a, b in zip(up, declared, strict=True)) >= _SAME_UP_COSINE * math.hypot(*up)
    return comments if agrees else without_up(comments)
