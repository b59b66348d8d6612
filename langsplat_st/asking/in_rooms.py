"""Reads "in the kitchen" in a query."""

import re
from typing import NamedTuple

import numpy as np
import torch

from langsplat_st.fields.nouns import stems
from langsplat_st.things.household import ROOM_SYNONYMS, ROOMS
from langsplat_st.things.thing import Things

_LINK = r",?(?: (?:that|which)(?: is| are|['\u2019]s))?( not|n['\u2019]t)? (?:in|inside) "


class InRoom(NamedTuple):
    rest: str  # the query without its room
    room: str  # as it was asked for
    is_negated: bool
    numbers: tuple[int, ...]  # of the rooms that are meant, as `Rooms.numbers_at` gives them

    def __str__(self) -> str:
        return f'{"outside" if self.is_negated else "in"} the room "{self.room}"'

    def nodes(self, things: Things) -> np.ndarray:
        """[T] bool: the nodes whose centres are where the query wants them."""
        assert things.tree and things.rooms
        numbers = things.rooms.numbers_at(torch.from_numpy(things.tree.boxes[:, 0]))
        return np.isin(numbers, self.numbers) != self.is_negated


def in_room(text: str, things: Things) -> InRoom | None:
    """None unless the text ends in a room's name, or a kind of room, and the scene has rooms."""
    for link in reversed(list(re.finditer(_LINK, text, re.I))):
        rest, room = (
            text[: link.start()],
            re.sub("^(the|an?) ", "", text[link.end() :].rstrip(" .?!"), flags=re.I),
        )
        if (
            text.startswith(('"', "“"))
            or not re.search(r"\w", rest)
            or not (things.rooms and things.rooms.rooms)
        ):
            return None
        meant = [
            stems(room),
            *(stems(kind) for word, kind in ROOM_SYNONYMS.items() if stems(word) == stems(room)),
        ]
        numbers = [
            number
            for number, each in enumerate(things.rooms.rooms, 1)
            if stems(each.name) in meant or stems(re.sub(r" \d+$", "", each.name)) in meant
        ]
        if numbers or any(stems(kind) in meant for kind in ROOMS):
            return InRoom(rest, room, bool(link[1]), tuple(numbers))
    return None
