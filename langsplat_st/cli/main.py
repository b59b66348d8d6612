"""Registers the commands, and prints user errors as one message without a traceback."""

import atexit
import gc
import logging
import re
import signal
import sys

import typer

from langsplat_st.cli import (
    asking,
    benchmarking,
    building,
    console,
    cutting,
    editing,
    evaluating,
    exporting,
    files,
    listing,
    rendering,
    serving,
    sharing,
    training,
)
from langsplat_st.support.errors import LangSplatError
from langsplat_st.support.texts import readable

app = typer.Typer(
    name="langsplat-st",
    help="Find objects in a 3D Gaussian splat scene by describing them in words.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serving.demo)
app.command()(building.build)
app.command()(asking.query)
app.command()(cutting.extract)
app.command()(listing.inventory)
app.command()(editing.edit)
app.command()(exporting.export)
app.command()(rendering.render)
app.command()(sharing.share)
app.command()(serving.app)
app.command()(training.train)
app.command("eval")(evaluating.evaluate)
app.command()(evaluating.fetch)
app.command()(evaluating.reproduce)
app.command()(benchmarking.bench)
app.command()(files.info)
app.command()(files.convert)


def main() -> None:
    # Importing torch makes millions of objects that are never garbage. Looking through them again and again, and once
    # more at exit, would take a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    flags, handler = _flags_of(sys.argv[1:2]), console.NoteHandler()
    handler.setFormatter(console.NoteFormatter(flags))
    notes = logging.getLogger("langsplat_st")
    notes.handlers, notes.propagate = [handler], False
    notes.setLevel(logging.INFO)
    # Exit through Python, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="langsplat-st")
    except LangSplatError as error:
        sys.exit(f"Error: {console.with_flags(str(error), flags)}")
    except UnicodeEncodeError as error:  # from a library that takes no file name or argument but one in UTF-8
        if error.object == readable(error.object):
            raise
        line = next(line for line in error.object.splitlines() if line != readable(line))
        sys.exit(
            f"Error: {readable(line.strip())[-300:]}: this has bytes that are not UTF-8. Rename or retype it."
        )
    except (MemoryError, RuntimeError) as error:
        # torch reports a failed allocation as a RuntimeError.
        if not isinstance(error, MemoryError) and not re.search("allocate memory|out of memory", str(error)):
            raise
        sys.exit("Error: there is not enough memory. Try a smaller size, fewer samples or fewer Gaussians.")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")


def _flags_of(names: list[str]) -> dict[str, str]:
    """Maps each Python argument name of the named commands to its command-line flag."""
    commands = vars(typer.main.get_command(app))["commands"]
    parameters = [parameter for name in names if name in commands for parameter in commands[name].params]
    return {p.name: p.opts[-1] for p in parameters if p.opts[-1].startswith("--")}
