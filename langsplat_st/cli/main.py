"""Puts the commands together, and turns a user's mistake into one message."""

import logging
import sys

import typer

from langsplat_st.cli import (
    asking,
    benchmarking,
    building,
    cutting,
    evaluating,
    files,
    rendering,
    serving,
    training,
)
from langsplat_st.errors import LangSplatError

app = typer.Typer(
    name="langsplat-st",
    help="Ask a 3D Gaussian splat scene a question in words, and see where it is.",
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
app.command()(rendering.render)
app.command()(serving.app)
app.command()(training.train)
app.command("eval")(evaluating.evaluate)
app.command()(evaluating.fetch)
app.command()(evaluating.reproduce)
app.command()(benchmarking.bench)
app.command()(files.info)
app.command()(files.convert)


def main() -> None:
    notes = logging.getLogger("langsplat_st")
    notes.handlers, notes.propagate = [logging.StreamHandler()], False
    notes.setLevel(logging.INFO)
    try:
        app(prog_name="langsplat-st")
    except LangSplatError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
