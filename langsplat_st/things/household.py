"""What is known of everyday things: their sizes and their rooms. The facts are in household.toml."""

import tomllib
from collections.abc import Iterable
from importlib import resources

from langsplat_st.fields.nouns import ends_in

_FACTS = tomllib.loads(
    (resources.files("langsplat_st.things") / "household.toml").read_text(encoding="utf-8")
)
HEIGHTS: dict[str, tuple[float, float]] = _FACTS["heights"]
LENGTHS: dict[str, tuple[float, float]] = _FACTS["lengths"]
ROOMS: dict[str, dict[str, float]] = _FACTS["rooms"]
ROOM_SYNONYMS: dict[str, str] = _FACTS["synonyms"]


def kind_of(name: str, kinds: Iterable[str]) -> str | None:
    """The longest of the kinds that a name ends in: "dining chair" for "Anna's dining chair"."""
    return max((kind for kind in kinds if ends_in(name, kind)), key=len, default=None)
