"""The command line. Each command calls the Python function of its name, and imports it only then."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import paracount
from paracount_storage.errors import InputError

if TYPE_CHECKING:
    from paracount.api.results import Results

BAD_INPUT, SOME_FIELDS_FAILED = 2, 3

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Folders, image files or OME-Zarr stores.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write.")]
Nuclei = Annotated[str | None, typer.Option(metavar="CH", help="The DNA channel. Not needed if there is one channel.")]
Parasites = Annotated[
    str | None, typer.Option(metavar="CH", help="A parasite stain. Without it, parasites are found in the DNA channel.")
]
PixelSize = Annotated[
    float | None,
    typer.Option(metavar="UM", help="Overrides the file's. With neither, it is estimated from the nuclei."),
]
ModelFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A model from `train`, in place of the bundled one.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Parameters in TOML.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One parameter; repeat as needed.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Changes speed, never counts.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="One per core by default.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]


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


@app.command()
def demo(output: Output = Path("demo")) -> None:
    """Simulate a small plate, count it, and save overlays."""
    results = paracount.demo(output, progress=True)
    _conclude(results, output)
    print(
        f"Overlays: {output / 'overlays'}\nThe true counts, border cells included: {output / 'images' / 'counts.csv'}"
    )


@app.command()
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
    pixel_size: PixelSize = None,
    method: Annotated[
        str | None, typer.Option(metavar="default|published", help="`published` is the method of Neves and colleagues.")
    ] = None,
    model: ModelFile = None,
    config: Config = None,
    settings: Settings = None,
    labels: Annotated[bool, typer.Option("--labels", help="Also write label images as OME-Zarr.")] = False,
    overlays: Annotated[
        bool, typer.Option("--overlays", help="Also write a picture of what each field holds.")
    ] = False,
    device: Device = "auto",
    workers: Workers = None,
    tile_size: Annotated[int | None, typer.Option(metavar="PX", help="Changes speed and memory, never counts.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Count hosts and amastigotes, and give the infection index."""
    results = paracount.leishmania(**{**locals(), "settings": _pairs(settings)}, progress=True)
    _conclude(results, output)


@app.command()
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
    figures = paracount.train(**{**locals(), "settings": _pairs(settings)}, progress=True)
    print(f"{figures.round(1).astype(object).fillna('-').to_string()}\nModel: {output}")


@app.command()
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


@app.command()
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
    counts = paracount.simulate(**{**locals(), "settings": _pairs(settings)}).counts
    print(
        f"{len(counts)} fields with {counts['hosts'].sum()} hosts and {counts['parasites'].sum()} parasites: {output}"
    )


def _pairs(settings: list[str] | None) -> dict[str, str]:
    for setting in settings or []:
        if "=" not in setting:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
    return {key.strip(): value.strip() for key, _, value in (setting.partition("=") for setting in settings or [])}


def _conclude(results: "Results", output: Path) -> None:
    from paracount.reporting.summary import failure_summary, infection_summary

    counted = results.fields["status"] == "ok"
    if counted.any():
        print(f"{infection_summary(results.wells, results.fields, results.run['calibration'])}\nTables: {output}")
    if not counted.all():
        print(failure_summary(results.fields), file=sys.stderr)
        raise typer.Exit(SOME_FIELDS_FAILED if counted.any() else BAD_INPUT)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"paracount: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
