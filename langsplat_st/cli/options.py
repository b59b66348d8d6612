"""Options that several commands share."""

from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from langsplat_st.support.errors import InputError
from langsplat_st.support.run_folders import dated_folder


class DepthMode(Enum):
    center = "center"
    plane = "plane"
    volume = "volume"


Depth = Annotated[
    DepthMode,
    typer.Option(
        help="How Gaussians are ordered by depth. plane avoids popping; volume also mixes overlapping Gaussians."
    ),
]
SceneFolder = Annotated[Path, typer.Argument(metavar="SCENE", help="A folder that `build` or `demo` made.")]
Capture = Annotated[
    Path, typer.Argument(metavar="CAPTURE", help="A folder of photos, with or without poses, or a video.")
]
HoldOut = Annotated[
    Path | None, typer.Option(metavar="LABELS", help="Leave out the views that have labels in this folder.")
]
Steps = Annotated[
    int | None,
    typer.Option(min=1, help="Training steps. By default, 30,000 on a GPU and from 3,000 on a CPU."),
]
Preset = Annotated[
    str,
    typer.Option(metavar="NAME", help="Build settings: default, fast, quality, langsplat, or a TOML file."),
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
    Path | None,
    typer.Option(
        "-o", "--output", metavar="DIR", help="The folder for results. By default, a new one in runs/."
    ),
]
Up = Annotated[
    str | None,
    typer.Option(
        metavar="AXIS",
        help="A splat file's up direction, such as +z or 0,-1,0.2. By default, it is estimated.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already at the output.")]
SpzFrame = Annotated[
    str | None,
    typer.Option(
        metavar="AXES", help="Where an SPZ's axes point, such as RDF. By default, as it says, or RUB."
    ),
]
Lod = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="A streamed SOG's level of detail. By default, the finest present."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Spp = Annotated[
    str | None,
    typer.Option(metavar="N|sorted", help="Samples per pixel, or by default, sorted for exact blending."),
]
Resolve = Annotated[
    bool,
    typer.Option(
        "--resolve", help="Smooth a sampled picture, with a slight bias. It makes 1 SPP the default."
    ),
]
ResolvedToo = Annotated[
    bool, typer.Option("--resolve", help="Also run each SPP resolved: smooth, with a slight bias.")
]
Seed = Annotated[int, typer.Option(help="The random seed for stochastic rendering.")]
Port = Annotated[
    int | None,
    typer.Option(min=1, max=65535, help="The port to serve on. By default, the first free one from 7860."),
]
TextModel = Annotated[
    str | None,
    typer.Option("--model", metavar="PATH", help="Where the scene's text model is, if it has moved."),
]


def words(text: str) -> list[str]:
    """Splits a list that is separated by commas or spaces."""
    return text.replace(",", " ").split() or [text]


def ids(flag: str, text: str) -> list[int]:
    """Things' ids, in their order, from a list such as "3,7" or "#3 #7"."""
    numbers = [word.removeprefix("#") for word in words(text)]
    if wrong := [word for word in numbers if not word.isdecimal() or len(word) > 18]:
        raise InputError(f"{flag} takes the numbers that `inventory` lists, not {wrong[0]!r}.")
    return list(dict.fromkeys(map(int, numbers)))


def runs_folder(output: Path | None) -> AbstractContextManager[Path]:
    """`output`, or else a new folder in runs/."""
    return nullcontext(output) if output else dated_folder(Path("runs"))


def require_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output must end in {' or '.join(suffixes)}.")
