"""Compares names word by word, and finds the noun of a text in the bank."""

import re
from functools import cache

import numpy as np

from langsplat_st.fields import vocabulary


def stems(text: str) -> list[str]:
    """The words of a text, without case, a first article, or a plural ending."""
    words = re.findall(r"\w+|[^\w\s.,;:!?\"'\u2019“”-]", text.casefold())
    words = words[1:] if len(words) > 1 and words[0] in ("the", "a", "an", "all") else words
    return [re.sub(r"(?<=\w\w)(e?s|e)$", "", word) if not word.endswith("ss") else word for word in words]


def ends_in(name: str, text: str) -> bool:
    return bool(ending := stems(text)) and stems(name)[-len(ending) :] == ending


def word_ending(name: str) -> int | None:
    """The longest word of the bank that a name ends in."""
    words, bank = tuple(stems(name)), _bank()
    return next((bank[words[first:]] for first in range(len(words)) if words[first:] in bank), None)


def head_of(text: str) -> int | None:
    """The word of the bank for what a text is: "nose" for "bear nose", and "bag" for "bag of cookies"."""
    return word_ending(re.split(r" (?:of|in|on|with|for) ", text, maxsplit=1, flags=re.I)[0])


@cache
def _bank() -> dict[tuple[str, ...], int]:
    is_named = vocabulary.have_role(*vocabulary.THINGS, *vocabulary.SURFACES, "part")
    return {tuple(stems(vocabulary.WORDS[index])): index for index in np.flatnonzero(is_named).tolist()[::-1]}
