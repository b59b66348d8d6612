"""Reads JSON into a declared shape, and words what does not fit."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from langsplat_st.errors import InputError

Shape = TypeVar("Shape", bound=BaseModel)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: this is not valid JSON ({error}).") from error


def validated(shape: type[Shape], data: Any, source: Path | str) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{source}: {place}: {first['msg']}.") from error
