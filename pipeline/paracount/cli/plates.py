"""The commands for plates: `leishmania` and `demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import paracount
from paracount.cli.options import Command, Inputs, Nuclei, Output, Parasites, arguments
from paracount.cli.runs import assay_command, conclude


def demo(output: Output = Path("demo")) -> None:
    """Simulate a small plate, count it, and save overlays."""
    results = paracount.demo(output, progress=True)
    conclude(results, output)
    print(
        f"Overlays: {output / 'overlays'}\nThe true counts, border cells included: {output / 'images' / 'counts.csv'}"
    )


@assay_command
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


COMMANDS: tuple[Command, ...] = (demo, leishmania)
