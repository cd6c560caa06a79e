"""The commands that make and check models: `train`, `evaluate` and `simulate`."""

from pathlib import Path
from typing import Annotated

import typer

import paracount
from paracount.cli.options import (
    Command,
    Config,
    Device,
    Inputs,
    Nuclei,
    Output,
    Overwrite,
    Parasites,
    PixelSize,
    Settings,
    Workers,
    arguments,
)


def train(
    assay: Annotated[str, typer.Argument(metavar="leishmania")],
    inputs: Inputs,
    output: Output,
    nuclei: Nuclei = None,
    parasites: Parasites = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="CH", help="A parasite stain that teaches a model for the DNA channel alone.")
    ] = None,
    uninfected: Annotated[
        list[str] | None,
        typer.Option(metavar="WELLS", help="Wells, fields or plates with no parasites: A01,A02 or A01:H01."),
    ] = None,
    points: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Marked parasites: a CSV, or Cell Counter XML or a folder of it."),
    ] = None,
    parasite_type: Annotated[str | None, typer.Option(metavar="TYPE", help="The marker type of parasites.")] = None,
    pixel_size: PixelSize = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="The model to start from.")] = None,
    config: Config = None,
    settings: Settings = None,
    device: Device = "auto",
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Teach a model on your own images, and report cross-validated figures."""
    figures = paracount.train(**arguments(locals()), progress=True)
    print(f"{figures.round(1).astype(object).fillna('-').to_string()}\nModel: {output}")


def evaluate(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of a finished run.")],
    truth: Annotated[
        Path, typer.Option(metavar="FILE", help="Points or counts in a CSV, or Cell Counter XML or a folder of it.")
    ],
    host_type: Annotated[str | None, typer.Option(metavar="TYPE", help="The marker type of hosts.")] = None,
    parasite_type: Annotated[str | None, typer.Option(metavar="TYPE", help="The marker type of parasites.")] = None,
    host_radius: Annotated[
        float | None, typer.Option(metavar="UM", help="The farthest match. [default: one nucleus diameter]")
    ] = None,
    parasite_radius: Annotated[float, typer.Option(metavar="UM", help="The farthest match.")] = 2.5,
) -> None:
    """Compare a run with marked points or manual counts."""
    figures = paracount.evaluate(**locals())
    print(figures.round(2).astype(object).fillna("-").T.to_string())


def simulate(
    assay: Annotated[str, typer.Argument(metavar="leishmania")],
    output: Output,
    wells: int = 4,
    fields: Annotated[int, typer.Option(help="Fields per well.")] = 1,
    seed: int = 0,
    config: Config = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write images with known truth: ch1 DNA, ch2 cytoplasm, ch3 parasite stain."""
    counts = paracount.simulate(**arguments(locals())).counts
    print(
        f"{len(counts)} fields with {counts['hosts'].sum()} hosts and {counts['parasites'].sum()} parasites: {output}"
    )


COMMANDS: tuple[Command, ...] = (train, evaluate, simulate)
