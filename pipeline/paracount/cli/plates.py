"""The commands for plates: `leishmania`, `report` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import paracount
from paracount.cli.options import Command, Inputs, Nuclei, Output, Overwrite, Parasites, arguments, with_options
from paracount.cli.runs import ASSAY_OPTIONS, conclude

PlateMapFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="CSV, TSV or xlsx: one row a well, or plate-shaped grids.")
]


def _screen_options(
    plate_map: PlateMapFile = None,
    map_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADING=MEANING", help="Such as concentration, compound, condition or ignore; repeat as needed."
        ),
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(metavar="infection_index|percent_infected", help="What is inhibited. [default: infection_index]"),
    ] = None,
    min_inhibition: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="What a hit must reach. [default: 50]")
    ] = None,
    min_viability: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Of the controls' hosts; less is toxic. [default: 50]"),
    ] = None,
    min_selectivity: Annotated[
        float | None, typer.Option(metavar="RATIO", help="A lower CC50 / EC50 is not a hit. [default: 5]")
    ] = None,
    min_z_prime: Annotated[
        float | None, typer.Option(metavar="Z", help="A plate below it fails, and gives no hits. [default: 0]")
    ] = None,
) -> None: ...


def demo(
    output: Output = Path("demo"), assay: Annotated[str, typer.Option(metavar="leishmania|malaria")] = "leishmania"
) -> None:
    """Try it on a simulated drug plate, or on smears."""
    conclude(paracount.demo(output, assay=assay, progress=True), output)
    print(f"The simulated images and their truth: {output / 'images'}")


@with_options(_screen_options, *ASSAY_OPTIONS)
def leishmania(
    inputs: Inputs,
    output: Output,
    nuclei: Nuclei = None,
    parasites: Parasites = None,
    cytoplasm: Annotated[
        str | None, typer.Option(metavar="CH", help="A cell stain; it may be the parasite channel.")
    ] = None,
    border: Annotated[
        str | None,
        typer.Option(metavar="drop|keep", help="Hosts at the field's edge, with their parasites. [default: drop]"),
    ] = None,
    min_parasites: Annotated[
        int | None, typer.Option(metavar="N", help="Parasites that make a host infected. [default: 1]")
    ] = None,
    **options: Any,
) -> None:
    """Count hosts and amastigotes, and give the infection index."""
    conclude(paracount.leishmania(**arguments(locals()), progress=True), output)


@with_options(_screen_options)
def report(
    results: Annotated[list[Path], typer.Argument(metavar="OUT", help="Folders of results. Several are merged.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write. [default: OUT, or `merged` for several]")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT", help="Leave out B03, P1:B03, P1:A01:H02, a plate, slide or field; repeat as needed."
        ),
    ] = None,
    include_all: Annotated[bool, typer.Option("--include-all", help="Undo earlier exclusions.")] = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Report again, with another map or exclusions.

    It works from the saved tables, without reading images.
    """
    keywords = arguments(locals())
    from paracount.run.reports import destination, report

    conclude(report(**keywords), destination(results, output))


COMMANDS: tuple[Command, ...] = (demo, leishmania, report)
