"""Reads a choice of samples per pixel (SPP) as a user gives it. Everywhere else, None stands for sorted."""

from collections.abc import Iterable

from langsplat_st.support.errors import InputError


def parse_spp(value: int | str | None) -> int | None:
    """From a number, its digits, "sorted" or None."""
    word = str(value).strip().lower()
    if value is None or word == "sorted":
        return None
    if not word.isdecimal() or int(word) < 1:
        raise InputError(f'`spp` must be "sorted" or a whole number from 1, not {value!r}.')
    return int(word)


def parse_spps(values: Iterable[int | str | None] | int | str | None) -> tuple[int | None, ...]:
    """From one such value, several, or a text such as "sorted,1,4". Repeats are dropped."""
    if isinstance(values, str):
        values = values.replace(",", " ").split() or [values]
    spps = tuple(dict.fromkeys(map(parse_spp, values if isinstance(values, Iterable) else [values])))
    if not spps:
        raise InputError("`spp` must name at least one way to render.")
    return spps
