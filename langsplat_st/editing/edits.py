"""One correction or change that a user has made. It names things by their Gaussians, so it outlives a rebuild."""

import base64
import math
import secrets
import unicodedata
import zlib
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from langsplat_st.support.errors import InputError
from langsplat_st.support.lengths import length_text
from langsplat_st.support.texts import require_utf8

MAX_NAME_LENGTH = 100

Action = Literal["rename", "merge", "dismiss", "keep", "remove", "move", "scale", "rename room"]
_Three = tuple[float, float, float]


class Piece(BaseModel):
    """Some Gaussians, with the id and the name that they had when the edit was made."""

    model_config = ConfigDict(frozen=True)

    id: int = Field(ge=0)  # 0 if they were not in the tree
    name: str
    kind: Literal["thing", "part", "surface"]
    gaussians: str  # the differences between their ascending rows, as uint32, deflated, in base 64

    @classmethod
    def of(cls, rows: np.ndarray, id: int = 0, name: str = "", kind: str = "part") -> Self:
        steps = np.diff(rows, prepend=0).astype("<u4").tobytes()
        text = base64.b64encode(zlib.compress(steps, 3)).decode()
        return cls.model_validate({"id": id, "name": name, "kind": kind, "gaussians": text})

    @cached_property
    def rows(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(base64.b64decode(self.gaussians)), "<u4").cumsum(dtype=np.int64)

    def __str__(self) -> str:
        return f"{self.name} #{self.id}"


class Edit(BaseModel):
    """An entry of `Scene.edits`. As a string, it is a few words on what was done."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    action: Action
    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    things: tuple[Piece, ...] = Field(
        default=(), repr=False
    )  # a mended thing is here twice: before and after
    name: str = ""  # the one that was given
    # What a removed or moved thing takes along: the things that rest on it, and with id 0, what is in no thing.
    carried: tuple[Piece, ...] = Field(default=(), repr=False)
    by: _Three = (0, 0, 0)
    degrees: float = 0
    point: _Three = (0, 0, 0)  # the centre of a turn, or a place in the room that was renamed
    metres: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not {"scale": self.metres, "rename room": self.name}.get(self.action, self.things):
            raise ValueError(f"an edit that is to {self.action} does not say what")
        return self

    @cached_property
    def rows(self) -> np.ndarray:
        """The Gaussians of its things, and of what they take along."""
        return np.unique(np.concatenate([piece.rows for piece in (*self.things, *self.carried)]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edit) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        things = ", ".join(map(str, self.things))
        along = ", ".join(str(piece) for piece in self.carried if piece.id)
        along = f", with {along}" if along else ""
        shift = ", ".join(length_text(value, math.hypot(*self.by), 3) for value in self.by)
        steps = [
            *[f"({shift})"] * (any(self.by) or not self.degrees),
            *[f"{self.degrees:g}°"] * bool(self.degrees),
        ]
        return {
            "rename": f'rename {things} to "{self.name}"',
            "keep": f'keep {len(self.things[-1].rows):,} Gaussians as "{self.name}"' if self.things else "",
            "move": f"{'move' if any(self.by) else 'turn'} {things} by {' and '.join(steps)}{along}",
            "scale": f"set the scale to {self.metres or 0:.4g} metres a unit",
            "rename room": f'rename a room to "{self.name}"',
        }.get(self.action, f"{self.action} {things}{along}")


def checked_name(name: object) -> str:
    """The name with its white space normalised."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A name must be some text, not {name!r}.")
    require_utf8(name, "The name")
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"The name has {len(name)} characters, and the limit is {MAX_NAME_LENGTH}.")
    if any(unicodedata.category(letter) == "Cc" for letter in name):
        raise InputError(f"The name {name!r} has a control character.")
    return name
