"""The commands that make and check models: `train`, `evaluate` and `simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import paracount
from paracount.cli.images import input_options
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
    with_options,
)
from paracount_storage.errors import InputError

ParasiteTypes = Annotated[
    list[str] | None, typer.Option(metavar="TYPE", help="A marker type of parasites; repeat as needed.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=MEANING", help="What a class of boxes means, as anillo=ring; repeat as needed."),
]


def _with_classes(keywords: dict[str, Any]) -> dict[str, Any]:
    for pair in keywords["classes"] or []:
        if "=" not in pair:
            raise InputError(f"--classes takes NAME=MEANING, not {pair!r}")
    return keywords | {"classes": dict(pair.rsplit("=", 1) for pair in keywords["classes"] or []) or None}


@with_options(input_options)
def train(
    assay: Annotated[str, typer.Argument(metavar="leishmania|malaria")],
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write, as model.npz.")],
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
    parasite_type: ParasiteTypes = None,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Malaria parasites: CSV, COCO, or a folder of YOLO files.")
    ] = None,
    classes: Classes = None,
    marks_are_complete: Annotated[
        bool, typer.Option("--marks-are-complete", help="You have checked that every parasite is marked.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(metavar="default|published", help="The malaria method to teach.")
    ] = None,
    schedule: Annotated[
        str | None, typer.Option(metavar="quick|full", help="The published method's search. [default: quick]")
    ] = None,
    pixel_size: PixelSize = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="The model to start from.")] = None,
    config: Config = None,
    settings: Settings = None,
    device: Device = "auto",
    workers: Workers = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Teach a model on your own images.

    For leishmania give --teacher, --uninfected or --points; for malaria, --boxes. It says whether the new model is
    better, by cross-validation.
    """
    figures = paracount.train(**_with_classes(arguments(locals())), progress=True)
    from paracount.learning.figures import training_text

    print(f"{training_text(figures)}\nModel: {output}")


def evaluate(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of a finished run.")],
    truth: Annotated[
        Path, typer.Option(metavar="FILE", help="Points, counts or boxes: CSV, Cell Counter XML, COCO or YOLO.")
    ],
    classes: Classes = None,
    host_type: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="A marker type of hosts; repeat as needed.")
    ] = None,
    parasite_type: ParasiteTypes = None,
    host_radius: Annotated[
        float | None, typer.Option(metavar="UM", help="The farthest match. [default: one nucleus diameter]")
    ] = None,
    parasite_radius: Annotated[
        float | None, typer.Option(metavar="UM", help="The farthest match. [default: 2.5]")
    ] = None,
) -> None:
    """Compare a run with marked points, boxes or manual counts."""
    figures = paracount.evaluate(**_with_classes(locals()))
    from paracount.learning.figures import evaluation_text

    print(evaluation_text(figures))


def simulate(
    assay: Annotated[str, typer.Argument(metavar="leishmania|malaria")],
    output: Output,
    wells: Annotated[int | None, typer.Option(help="For leishmania. [default: 4]")] = None,
    slides: Annotated[int | None, typer.Option(help="For malaria. [default: 2]")] = None,
    fields: Annotated[int, typer.Option(help="Fields per well or slide.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same images.")] = 0,
    config: Config = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write images with known truth.

    A plate has ch1 DNA, ch2 cytoplasm and ch3 a parasite stain.
    """
    counts = paracount.simulate(**arguments(locals())).counts
    print(f"{len(counts)} fields with {counts['parasites'].sum()} parasites: {output}")


COMMANDS: tuple[Command, ...] = (train, evaluate, simulate)
