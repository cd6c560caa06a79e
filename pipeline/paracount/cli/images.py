"""The commands `inspect` and `ingest`, and the options for reading images and exporting objects."""

import json
import sys
from typing import Annotated, Any

import typer

import paracount
from paracount.cli.inventory import inventory, problem_lines
from paracount.cli.options import (
    BAD_INPUT,
    SOME_FIELDS_FAILED,
    Command,
    Inputs,
    Output,
    Overwrite,
    Workers,
    arguments,
    with_options,
)


def input_options(
    pattern: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help="How files are named, such as '{well}_{field}_{channel}.tif'."),
    ] = None,
    axes: Annotated[
        str | None, typer.Option(metavar="LETTERS", help="C, Z or T for each axis that a file does not name.")
    ] = None,
    z_plane: Annotated[
        int | None, typer.Option(metavar="N", help="One plane of each stack, from 1, in place of its maximum.")
    ] = None,
) -> None: ...


def export_options(
    labels: Annotated[bool, typer.Option("--labels", help="Also write images and their labels as OME-Zarr.")] = False,
    geojson: Annotated[bool, typer.Option("--geojson", help="Also write outlines as GeoJSON, for QuPath.")] = False,
) -> None: ...


@with_options(input_options)
def inspect(
    inputs: Inputs,
    as_json: Annotated[bool, typer.Option("--json", help="List every field, for a script.")] = False,
    **options: Any,
) -> None:
    """List the plates, wells, channels and gaps of an input."""
    summary = paracount.inspect(inputs, **options).summary
    print(json.dumps(summary) if as_json else inventory(summary))
    if not any(field["shape"] for field in summary["fields"]):
        raise typer.Exit(BAD_INPUT)


@with_options(input_options)
def ingest(
    inputs: Inputs,
    output: Output,
    pixel_size: Annotated[float | None, typer.Option(metavar="UM", help="Overrides the file's.")] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Copy a plate or slide to OME-Zarr, without loss. The same command resumes."""
    result = paracount.ingest(**arguments(locals()), progress=True)
    fields = result.fields
    failed, stored = fields[fields["status"] != "ok"], int(fields["path"].notna().sum())
    print(f"{stored} of {len(fields)} fields are in {output}")
    causes = [(row.plate, row.field, row.error) for row in failed.itertuples()]
    for line in problem_lines(result.gaps, causes):
        print(line, file=sys.stderr)
    if causes:
        raise typer.Exit(SOME_FIELDS_FAILED if stored else BAD_INPUT)


COMMANDS: tuple[Command, ...] = (inspect, ingest)
