"""Options that several commands share."""

from collections.abc import Collection
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.support.errors import InputError
from langsplat_st.support.safe_writes import unused_folder


class DepthMode(Enum):
    center = "center"
    plane = "plane"
    volume = "volume"


Depth = Annotated[
    DepthMode, typer.Option(help="What orders fragments. plane does not pop; volume also mixes overlaps.")
]
SceneFolder = Annotated[Path, typer.Argument(metavar="SCENE", help="A folder that `build` or `demo` made.")]
Text = Annotated[str, typer.Argument(metavar="TEXT", help='What to look for, such as "red mug".')]
Capture = Annotated[
    Path, typer.Argument(metavar="CAPTURE", help="A folder of photos, with or without poses, or a video.")
]
HoldOut = Annotated[Path | None, typer.Option(metavar="LABELS", help="Do not use the views labelled here.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Of training: 30,000 on a GPU, 5,000 on a CPU.")]
Preset = Annotated[
    str, typer.Option(metavar="NAME", help="default, fast, quality, langsplat, or a TOML file.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Change one of the preset's settings."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="local|ADDRESS", help="Spread the work over this machine's GPUs, or a Ray cluster."),
]
RunFolder = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="By default, in runs/.")
]
Up = Annotated[
    str | None,
    typer.Option(metavar="AXIS", help="Of a splat file: +z, say, or 0,-1,0.2. By default, it is found."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Spp = Annotated[str, typer.Option(metavar="N|sorted", help="Samples a pixel, or exact sorted blending.")]
Seed = Annotated[int, typer.Option(help="Chooses the random samples.")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 7860.")]
TextModel = Annotated[
    str | None,
    typer.Option("--model", metavar="PATH", help="Where the scene's text model is, if it has moved."),
]


def words(text: str) -> list[str]:
    """Of a list with commas or spaces."""
    return text.replace(",", " ").split() or [text]


def default_run_folder() -> Path:
    return unused_folder(Path("runs"))


def spare_photos(path: Path, views: Collection[str]) -> None:
    """Refuses to write over what looks like the photo of one of a scene's views."""
    folders = (parent.name for parent in path.resolve().parents[:2])
    if (
        path.exists()
        and any(name.startswith("images") for name in folders)
        and any(Path(view).name == path.stem for view in views)
    ):
        raise InputError(f"{path}: this is one of the capture's photos. Choose another name for the output.")


def require_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output must end in {' or '.join(suffixes)}.")
