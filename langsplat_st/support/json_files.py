"""Reads JSON, validates it against a pydantic model, and turns any failure into a readable InputError."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from langsplat_st.support.errors import InputError, about, not_utf8

Shape = TypeVar("Shape", bound=BaseModel)

AnyNumber = Annotated[
    float, Field(allow_inf_nan=True), BeforeValidator(lambda value: math.nan if value is None else value)
]
"""A number that may be infinite or NaN. JSON has no such numbers, so many programs write null for them."""


def parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except UnicodeDecodeError as error:
        raise InputError(not_utf8(error)) from error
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
