"""Options for reading images and exporting objects."""

from typing import Annotated

import typer

from paracount.cli.options import Command


def input_options(
    axes: Annotated[
        str | None, typer.Option(metavar="LETTERS", help="What the axes are, where a file does not say.")
    ] = None,
) -> None: ...


def export_options(
    labels: Annotated[bool, typer.Option("--labels", help="Also write label images as OME-Zarr.")] = False,
) -> None: ...


COMMANDS: tuple[Command, ...] = ()
