"""Build settings: the default preset, overridden by a chosen preset, and then by individual changes."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from langsplat_st.building.lifting.shares import LiftingSettings
from langsplat_st.fields.queries import ScoringSettings
from langsplat_st.models.embedder import EmbedderSettings
from langsplat_st.models.segmenter import SegmenterSettings
from langsplat_st.support.errors import InputError
from langsplat_st.support.json_files import validated
from langsplat_st.support.toml_files import read_named

_LEAST_FURTHER_VIEWS = 5


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ViewSettings(_Section):
    count: int = Field(ge=1, le=10_000)
    coverage: float = Field(gt=0, le=1)
    size: int = Field(ge=64, le=4096)


class LookingSettings(_Section):
    rounds: int = Field(ge=0, le=100)
    views: float = Field(ge=0, le=100)

    def further_views(self, first: int) -> int:
        """The most views in a round, after this many first ones."""
        return max(_LEAST_FURTHER_VIEWS, round(self.views * first))


class FieldSettings(_Section):
    kind: Literal["segments", "latent"]


class LatentSettings(_Section):
    epochs: int = Field(ge=1)
    steps: int = Field(ge=1)


class Settings(_Section):
    """All the settings of a build. configs/default.toml documents each of them."""

    views: ViewSettings
    looking: LookingSettings
    segmenter: SegmenterSettings
    embedder: EmbedderSettings
    field: FieldSettings
    lifting: LiftingSettings
    latents: LatentSettings
    scoring: ScoringSettings


def load_settings(preset: str = "default", changes: Sequence[str] = ()) -> Settings:
    """Merges and validates settings. `preset` is a built-in name or a TOML file; a change is like "views.count=4"."""
    merged = read_named("configs", "default", "preset")
    for section, values in read_named("configs", preset, "preset").items():
        if not isinstance(values, dict):
            raise InputError(f"{preset}: {section!r} must be in a section, such as [views].")
        merged.setdefault(section, {}).update(values)
    validated(Settings, merged, preset)
    for change in changes:
        _apply(merged, change)
    return validated(Settings, merged, "`set`")


def _apply(merged: dict[str, Any], change: str) -> None:
    name, equals, value = (part.strip() for part in change.partition("="))
    section, _, key = name.partition(".")
    if not equals or key not in merged.get(section, {}):
        raise InputError(
            f"`set` takes SECTION.KEY=VALUE for one of the settings, such as views.count=4; not {change!r}."
        )
    is_list = isinstance(merged[section][key], list)
    merged[section][key] = [word.strip() for word in value.split(",")] if is_list else value
