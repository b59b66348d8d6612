"""What a visitor is looking at. The browser holds this state and sends it with every request, so it is validated."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from langsplat_st.asking.finding import THRESHOLD
from langsplat_st.views.poses import Pose

MAX_SIDE, MAX_SPP, MAX_EDITS = 1280, 256, 200

_Fraction = Annotated[float, Field(ge=0, le=1)]


class Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class SceneRequest(Checked):
    scene: str = Field(max_length=300)
    view: str = Field("", max_length=1000)  # empty for the scene's first


class Click(Checked):
    pose: Pose
    point: tuple[_Fraction, _Fraction]  # of a 4:3 picture's width and height


class Edit(Checked):
    click: Click
    adding: bool


class Question(Checked):
    """A text, a picture, a click or an id from the inventory."""

    scene: str = Field(max_length=300)
    text: str = ""
    seen_from: Pose | None = None  # where the text's "left" and "right" are meant
    picture: str | None = Field(None, max_length=600_000)  # a JPEG or a PNG, as a data URL
    click: Click | None = None
    inside: int | None = None  # what was selected before the click. A click on that goes on to its part.
    thing: int | None = None


class Selection(Question):
    """Which part of the question's answer is selected, and how that is shown."""

    level: Literal[0, 1, 2, 3] = 0  # 0 picks the level that matches best
    threshold: float = Field(THRESHOLD, ge=0.05, le=0.95)
    instance: int | None = Field(0, ge=0)  # None is all of them
    guess: bool = False  # whether to take the best guess for something that is not found
    edits: tuple[Edit, ...] | None = Field(None, max_length=MAX_EDITS)  # None unless the visitor is mending
    mode: Literal["highlight", "isolate", "hide"] = "highlight"
    depth: Literal["center", "plane", "volume"] = "center"

    @property
    def question(self) -> Question:
        return Question.model_construct(**{name: getattr(self, name) for name in Question.model_fields})


class SelectionRequest(Checked):
    selection: Selection


class ViewRequest(SelectionRequest):
    pose: Pose
    view: str = Field("", max_length=1000)  # the one that is chosen in the bar; empty for the scene's first
    visitor: str = Field("", max_length=64)
    width: int = Field(640, ge=16, le=MAX_SIDE)
    height: int = Field(480, ge=16, le=MAX_SIDE)
    moving: bool = False
    samples: int = Field(0, ge=0)  # those of the picture that the visitor already has of this very view
