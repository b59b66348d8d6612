"""The names of views and of scenes."""

import difflib
from collections.abc import Collection, Iterable
from itertools import chain, count

from langsplat_st.capture.photo_folders import view_name
from langsplat_st.support.errors import InputError
from langsplat_st.support.texts import readable


def find_view(views: Collection[str], name: str) -> str:
    """The entry of `views` that matches `name`, which may include the photo's file extension."""
    for candidate in (name, view_name(name)):
        if candidate in views:
            return candidate
    closest = difflib.get_close_matches(name, views, n=3, cutoff=0)
    raise InputError(f"The scene has no view {name!r}. The closest of its names: {', '.join(closest)}.")


def distinct_names(names: Iterable[str]) -> list[str]:
    """The same names, with a number after any that has already occurred."""
    distinct: list[str] = []
    for name in map(readable, names):
        numbered = (f"{name} ({number})" for number in count(len(distinct) + 1))
        distinct.append(next(n for n in chain([name], numbered) if n not in distinct))
    return distinct
