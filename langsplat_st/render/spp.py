"""Parses a user's choice of samples per pixel (SPP). In the rest of the package, None means sorted blending."""

from collections.abc import Iterable
from typing import NamedTuple

from langsplat_st.support.errors import InputError


class Method(NamedTuple):
    """A way to render."""

    spp: int | None  # None sorts
    resolve: bool = False

    def __str__(self) -> str:
        return "sorted" if self.spp is None else f"{self.spp} SPP{' resolved' * self.resolve}"


def methods_of(spps: Iterable[int | None], resolve: bool) -> list[Method]:
    """With `resolve`, each number of samples comes twice: plain, and then resolved."""
    plain = [Method(spp) for spp in spps]
    return plain + [Method(method.spp, True) for method in plain if method.spp and resolve]


def parse_spp(value: int | str | None, resolve: bool = False) -> int | None:
    """Returns the SPP given as an integer or a string of digits, or None for "sorted" or None.

    With `resolve`, None is 1.
    """
    if resolve and value is None:
        return 1
    word = str(value).strip().lower()
    if value is None or word == "sorted":
        return None
    if not word.isdecimal() or int(word) < 1:
        raise InputError(f'`spp` must be "sorted" or a whole number from 1, not {value!r}.')
    return int(word)


def parse_spps(values: Iterable[int | str | None] | int | str | None) -> tuple[int | None, ...]:
    """Parses one SPP value, an iterable of them, or a string such as "sorted,1,4". Duplicates are dropped."""
    if isinstance(values, str):
        values = values.replace(",", " ").split() or [values]
    spps = tuple(dict.fromkeys(map(parse_spp, values if isinstance(values, Iterable) else [values])))
    if not spps:
        raise InputError("`spp` must name at least one way to render.")
    return spps
