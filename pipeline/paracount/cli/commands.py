"""Each command calls the Python function of its name, and prints what that returns."""

import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import paracount
from paracount.assay import Assay
from paracount.assays import ASSAYS
from paracount.cli.declaring import Command
from paracount.cli.inventory import inventory, problem_lines
from paracount.options import IngestOptions, InputOptions, Options, ReportOptions, ReviewOptions
from paracount_storage.results.folder import REPORT, ResultsFolder

if TYPE_CHECKING:
    from paracount.run.results import Results

BAD_INPUT, SOME_FIELDS_FAILED = 2, 3

# Text, because a path would lose the second slash of a URL.
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT", help="Folders, image files, or OME-Zarr stores by path or URL.")
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The folder to write.")]
AssayName = Annotated[str, typer.Argument(metavar="|".join(ASSAYS))]


def commands() -> Iterator[tuple[str, Command, Sequence[type[Options]]]]:
    """Each one's name, function and options."""
    assays = ASSAYS.values()
    yield "demo", demo, []
    yield from ((assay.name, _counting(assay), [assay.counting_options]) for assay in assays)
    yield "report", report, [ReportOptions]
    yield "review", review, [ReviewOptions]
    yield "inspect", inspect, [InputOptions]
    yield "ingest", ingest, [IngestOptions]
    yield "train", train, [assay.training_options for assay in assays]
    yield "evaluate", evaluate, [assay.evaluation_options for assay in assays]
    yield "simulate", simulate, [assay.simulation_options for assay in assays]


def _counting(assay: Assay) -> Command:
    def count(inputs: Inputs, output: Output, **options: Any) -> None:
        _conclude(getattr(paracount, assay.name)(inputs, output, progress=True, **options), output)

    count.__doc__ = assay.__doc__
    return count


def demo(
    output: Output = Path("demo"), assay: Annotated[str, typer.Option(metavar="|".join(ASSAYS))] = "leishmania"
) -> None:
    """Try it on a simulated drug plate, or on smears."""
    _conclude(paracount.demo(output, assay=assay, progress=True), output)
    print(f"The simulated images and their truth: {output / 'images'}")


def report(
    results: Annotated[
        list[Path], typer.Argument(metavar="OUT", help="Folders of results, which are merged, or files of counts.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write. [default: OUT, or `merged` for several]")
    ] = None,
    **options: Any,
) -> None:
    """Report again, with another map or exclusions.

    It works from the saved tables, without reading images.
    """
    from paracount.run.reports import destination

    _conclude(paracount.report(results, output, **options), destination(results, output))


def review(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of a finished run.")], **options: Any
) -> None:
    """Look at the finds in a browser, correct them, and learn from that."""
    for number in (signal.SIGINT, signal.SIGTERM):  # They are how it is meant to end.
        signal.signal(number, signal.default_int_handler)
    paracount.review(output, **options)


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


def ingest(inputs: Inputs, output: Output, **options: Any) -> None:
    """Copy a plate or slide to OME-Zarr, without loss. The same command resumes."""
    result = paracount.ingest(inputs, output, progress=True, **options)
    fields = result.fields
    failed, stored = fields[fields["status"] != "ok"], int(fields["path"].notna().sum())
    print(f"{stored} of {len(fields)} fields are in {output}")
    causes = [(row.plate, row.field, row.error) for row in failed.itertuples()]
    for line in problem_lines(result.gaps, causes):
        print(line, file=sys.stderr)
    if causes:
        raise typer.Exit(SOME_FIELDS_FAILED if stored else BAD_INPUT)


def train(
    assay: AssayName,
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write, as model.npz.")],
    **options: Any,
) -> None:
    """Teach a model on your own images.

    For leishmania give --teacher, --uninfected or --points; for malaria, --boxes. Or give as INPUT a folder of
    results that you corrected in `review`. It says whether the new model is
    better, by cross-validation.
    """
    figures = paracount.train(assay, inputs, output, progress=True, **options)
    from paracount.learning.figures import training_text

    print(f"{training_text(figures)}\nModel: {output}")


def evaluate(
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The folder of a finished run.")],
    truth: Annotated[
        Path, typer.Option(metavar="FILE", help="Points, counts or boxes: CSV, Cell Counter XML, COCO or YOLO.")
    ],
    **options: Any,
) -> None:
    """Compare a run with marked points, boxes or manual counts."""
    figures = paracount.evaluate(output, truth, **options)
    from paracount.learning.figures import evaluation_text
    from paracount.reporting.agreement import AGREEMENT, agreement_page

    print(evaluation_text(figures))
    folder = ResultsFolder(output)
    if os.access(output, os.W_OK) and folder.claim(AGREEMENT):
        folder.write_page(AGREEMENT, agreement_page(figures.attrs["pairs"].table))
        print(f"Plot: {output / AGREEMENT}")


def simulate(assay: AssayName, output: Output, **options: Any) -> None:
    """Write images with known truth."""
    counts = paracount.simulate(assay, output, **options).counts
    print(f"{len(counts)} fields with {counts['parasites'].sum()} parasites: {output}")


def _conclude(results: "Results", output: Path) -> None:
    from paracount.commands import assay_of
    from paracount.reporting.summary import failure_summary

    readout, shard = assay_of(results.run).readout(), results.run.get("shard")
    fields = results.fields if shard else results.fields[~results.fields["excluded"]]
    counted = fields["status"] == "ok"
    if shard:
        print(f"Shard {shard['number']}/{shard['count']} counted {counted.sum()} of its {len(fields)} fields.")
        print(f"When every shard has finished: paracount report {shlex.quote(str(output))}")
    elif counted.any():
        print(f"{readout.printed_summary(results.tables, results.run)}\nTables: {output}\nReport: {output / REPORT}")
    if not counted.all():
        print(failure_summary(fields, readout.specimen), file=sys.stderr)
        raise typer.Exit(SOME_FIELDS_FAILED if counted.any() or shard else BAD_INPUT)
