"""What the commands of both assays share: their options, and how they end."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paracount.cli.images import export_options, input_options
from paracount.cli.options import (
    BAD_INPUT,
    SOME_FIELDS_FAILED,
    Config,
    Device,
    ModelFile,
    Overwrite,
    PixelSize,
    Settings,
    Workers,
    with_options,
)
from paracount_storage.results.folder import REPORT

if TYPE_CHECKING:
    from paracount.run.results import Results


def _method_options(
    pixel_size: PixelSize = None,
    method: Annotated[
        str | None, typer.Option(metavar="default|published", help="`published` is the paper's own method.")
    ] = None,
    model: ModelFile = None,
    config: Config = None,
    settings: Settings = None,
) -> None: ...


def _run_options(
    overlays: Annotated[
        bool, typer.Option("--overlays", help="Also write a picture of what each field holds.")
    ] = False,
    device: Device = "auto",
    workers: Workers = None,
    tile_size: Annotated[int | None, typer.Option(metavar="PX", help="Changes speed and memory, never counts.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS|FILE", help="Join a running Dask cluster.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="slurm|pbs|sge|lsf", help="Start --workers workers through this queue.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Count part I of N, from 1. `paracount report` joins the parts.")
    ] = None,
    overwrite: Overwrite = False,
) -> None: ...


ASSAY_OPTIONS = _method_options, input_options, export_options, _run_options
assay_command = with_options(*ASSAY_OPTIONS)


def conclude(results: "Results", output: Path) -> None:
    from paracount.report.summary import failure_summary, run_summary

    shard = results.run.get("shard")
    fields = results.fields if shard else results.fields[~results.fields["excluded"]]
    counted = fields["status"] == "ok"
    if shard:
        print(f"Shard {shard['number']}/{shard['count']} counted {counted.sum()} of its {len(fields)} fields.")
        print(f"When every shard has finished: paracount report {shlex.quote(str(output))}")
    elif counted.any():
        print(f"{run_summary(results.tables, results.run)}\nTables: {output}\nReport: {output / REPORT}")
    if not counted.all():
        print(failure_summary(fields), file=sys.stderr)
        raise typer.Exit(SOME_FIELDS_FAILED if counted.any() or shard else BAD_INPUT)
