"""Build settings: the default preset, another laid over it, and the command line's over both."""

import tomllib
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from langsplat_st.errors import InputError
from langsplat_st.formats.json_files import validated
from langsplat_st.language.embedder import EmbedderSettings
from langsplat_st.language.lifting import LiftingSettings
from langsplat_st.language.relevancy import ScoringSettings
from langsplat_st.language.segmenter import SegmenterSettings


class ViewSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    count: int = Field(ge=1, le=10_000)
    size: int = Field(ge=64, le=4096)


class Settings(BaseModel):
    """configs/default.toml says what each one means."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    views: ViewSettings
    segmenter: SegmenterSettings
    embedder: EmbedderSettings
    lifting: LiftingSettings
    scoring: ScoringSettings


def load_settings(preset: str = "default", **changes: dict[str, Any]) -> Settings:
    """`preset` is one of ours or a TOML file. `changes` has values by section; None changes nothing."""
    files = (resources.files("langsplat_st") / "configs").iterdir()
    ours = {file.name.removesuffix(".toml"): file for file in files}
    if preset not in ours and not Path(preset).is_file():
        raise InputError(f"{preset}: no such preset or file. The presets are: {', '.join(sorted(ours))}.")
    merged = _read(ours["default"])
    for layer in (_read(ours.get(preset) or Path(preset)), changes):
        for section, values in layer.items():
            if not isinstance(values, dict):
                raise InputError(f"{preset}: `{section}` must be in a section, such as [views].")
            merged.setdefault(section, {}).update({k: v for k, v in values.items() if v is not None})
    return validated(Settings, merged, preset)


def _read(file: Traversable) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file}: this is not valid TOML ({error}).") from error
