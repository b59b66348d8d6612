"""Splits a query into the thing that is wanted and any words about its place, which an image-text model ignores."""

import re
from typing import NamedTuple

_RELATIONS = {
    "on top of|on": "on",
    "underneath|under|below|beneath": "under",
    "above": "above",
    "with": "with",
    "next to|close to|beside|near": "next to",
    "nearest to|closest to|nearest|closest": "nearest to",
    "(?:farthest|furthest)(?: away)? from": "farthest from",
    "(?:(?:to|on) the )?left(?: side)? of": "left of",
    "(?:(?:to|on) the )?right(?: side)? of": "right of",
}
_PICKS = {
    "left[- ]?most|left(?:[- ]hand(?= ))?": "leftmost",
    "right[- ]?most|right(?:[- ]hand(?= ))?": "rightmost",
    "largest|biggest|larger|bigger": "largest",
    "smallest|smaller": "smallest",
    "tallest|taller": "tallest",
}
_OTHERS = (
    "behind|in front of|between|inside|within|in|by|at|over|opposite|facing|against|around|across|outside|front|rear"
    "|back|top|bottom|upper|lower|highest|lowest|middle|central|centre|center|far|farthest|furthest|shortest|longest"
    "|first|second|third|last|not|without|off"
)
_ARTICLE = r"(?:(?:the|a|an) )?"


class Phrase(NamedTuple):
    thing: str
    pick: str | None = None  # one of the values of _PICKS
    relation: str | None = None  # one of the values of _RELATIONS
    landmark: str = ""  # the text that the relation refers to
    unused: tuple[str, ...] = ()  # words about place that are left in `thing`
    is_negated: bool = False  # whether the relation must not hold

    @property
    def is_about_place(self) -> bool:
        return bool(self.pick or self.relation)

    @property
    def caveat(self) -> str | None:
        words = ", ".join(f'"{word}"' for word in self.unused)
        return f"{words} counted only as description: no position was checked for it." if words else None


def parsed(text: str) -> Phrase:
    """`text` has single spaces. A text in double quotes is all description."""
    if quoted := re.fullmatch(r'["“](.*\w.*)["”]', text):
        return Phrase(quoted[1])
    thing, pick, relation, landmark, is_negated = text.rstrip(" .?!"), None, None, "", False
    if side := re.fullmatch(
        r"(.+?),? (?:on|to|at) the (?:far )?(left|right)(?:(?:[- ]hand)? side)?", thing, re.I
    ):
        thing, pick = side[1], _meaning(_PICKS, side[2])
    thing = re.sub(rf"^{_ARTICLE}(nearest|closest) (.+?) to ", r"\2 \1 to ", thing, flags=re.I)
    # In "the left of the two" and "the nearest chair", what comes before the word is no thing.
    relations = "|".join(_RELATIONS)
    link = r",?(?: (?:that|which)(?: is| are|['\u2019]s))?( not|n['\u2019]t)?(?: (?:standing|lying|sitting|hanging))?"
    pattern = rf"((?!the (?:{relations}) ).+?){link} ({relations}) (?!(?:it|them|top)$|its )(.*\w.*)"
    if related := re.fullmatch(pattern, thing, re.I):
        thing, relation, landmark = related[1], _meaning(_RELATIONS, related[3]), related[4]
        is_negated, landmark = (
            bool(related[2]),
            re.sub(r" (?:on|in) (?:it|them|top)$", "", landmark, flags=re.I),
        )
    if not pick and (picked := re.fullmatch(rf"{_ARTICLE}({'|'.join(_PICKS)}) (.*\w.*)", thing, re.I)):
        thing, pick = picked[2], _meaning(_PICKS, picked[1])
    if (pick or relation) and re.search(r"\w", thing):
        thing, landmark = (re.sub(f"^{_ARTICLE}", "", words, flags=re.I) for words in (thing, landmark))
    else:
        thing, pick, relation, landmark, is_negated = text, None, None, "", False
    unused = re.findall(rf"(?<![\w-])({'|'.join([*_RELATIONS, *_PICKS, _OTHERS])})(?![\w-])", thing, re.I)
    return Phrase(thing, pick, relation, landmark, tuple(dict.fromkeys(unused)), is_negated)


def _meaning(table: dict[str, str], words: str) -> str:
    return next(
        meaning for pattern, meaning in table.items() if re.match(f"(?:{pattern}) $", f"{words} ", re.I)
    )
