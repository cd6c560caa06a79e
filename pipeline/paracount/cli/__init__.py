"""The command line. Each command calls the Python function of its name, and imports it only then."""

import atexit
import gc
import sys
from typing import Annotated

import typer

import paracount
from paracount.cli import images, learning, plates, smears
from paracount.cli.options import BAD_INPUT
from paracount_storage.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (plates, smears, images, learning):
    for command in group.COMMANDS:
        app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(paracount.__version__)
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Count parasites in microscope images."""


def main() -> None:
    # Sweeping the libraries' objects for cycles, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except InputError as error:
        print(f"paracount: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
