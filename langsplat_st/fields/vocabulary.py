"""The bank of words that names things, and that a query is measured against. The words are in words.toml."""

import tomllib
from importlib import resources

import numpy as np

_LISTS = tomllib.loads((resources.files("langsplat_st.fields") / "words.toml").read_text(encoding="utf-8"))
_ROLE_OF = {word.strip(): role for role, text in _LISTS.items() for word in text.split(",")}

WORDS, ROLES = np.array(list(_ROLE_OF)), np.array(list(_ROLE_OF.values()))
SURFACES = ("floor", "wall", "ceiling")
THINGS = ("common", "other")


def have_role(*roles: str) -> np.ndarray:
    """[W] bool: which of the words are in any of these lists."""
    return np.isin(ROLES, roles)
