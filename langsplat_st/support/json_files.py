"""Reads JSON, validates it against a pydantic model, and turns any failure into a readable InputError."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from langsplat_st.support.errors import InputError, about

Shape = TypeVar("Shape", bound=BaseModel)


def parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON ({error})") from error


def shaped(shape: type[Shape], data: Any) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}") from error


def read_json(path: Path) -> Any:
    with about(path):
        return parsed(path.read_bytes())


def validated(shape: type[Shape], data: Any, source: Path | str) -> Shape:
    with about(source):
        return shaped(shape, data)
