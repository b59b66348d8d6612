"""TOML files that ship in the package, or that a user gives in their place."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from langsplat_st.support.errors import InputError


def read_named(folder: str, name: str, kind: str) -> dict[str, Any]:
    """Parses the TOML file called `name` in the package's `folder`, or else the file at the path `name`."""
    ours = {
        file.name.removesuffix(".toml"): file for file in (resources.files("langsplat_st") / folder).iterdir()
    }
    if name not in ours and not Path(name).is_file():
        raise InputError(f"{name}: no such {kind} or file. Ours are: {', '.join(sorted(ours))}.")
    try:
        return tomllib.loads((ours.get(name) or Path(name)).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{name}: this is not valid TOML ({error}).") from error
