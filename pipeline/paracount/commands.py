"""The functions that look an assay up by its name, and hand it to the code that serves every assay."""

import inspect
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paracount.assay import Assay
from paracount.assays import assay_named
from paracount.options import PathLike, ReportOptions, TrainingOptions, as_list
from paracount.run.results import Results, read_results
from paracount_storage.errors import ResultWarning
from paracount_storage.results.folder import ResultsFolder

if TYPE_CHECKING:
    import pandas as pd

    from paracount.imaging.truth import Truth
    from paracount.learning.model import Model

_COUNTING = """
`inputs` is a path, an array whose `axes` are named (such as "CYX", or "YXS" for RGB), a mapping from channel names to
2-D arrays, or a list of those. Without `output`, nothing is written. A field that cannot be read is reported in
`Results.fields`; anything else that the caller can mend raises `InputError`.
"""


@cache
def counting_function(assay: Assay) -> Callable[..., Results]:
    """Such as `paracount.leishmania`."""

    def count(inputs: Any, output: PathLike | None = None, **options: Any) -> Results:
        from paracount.run.driver import run_assay

        return _warned(run_assay(assay, inputs, output, assay.counting_options(**options)))

    positional = list(inspect.signature(count).parameters.values())[:2]
    keywords = [
        inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=item.default, annotation=item.type)
        for item in fields(assay.counting_options)
    ]
    described = "".join(f"\n{item.name}: {item.help}" for item in assay.counting_options.declared())
    count.__signature__ = inspect.Signature(positional + keywords)  # type: ignore[attr-defined]
    count.__doc__ = f"{inspect.getdoc(assay)}\n{_COUNTING}{described}"
    count.__module__, count.__name__, count.__qualname__ = "paracount", assay.name, assay.name
    return count


def _warned(results: Results) -> Results:
    if "shard" not in results.run:
        for notice in assay_of(results.run).readout().whole_verdict(results.tables, results.run).notices:
            if notice.level != "note":
                warnings.warn(notice.text, ResultWarning, stacklevel=3)
    return results


def assay_of(run: Mapping[str, Any]) -> Assay:
    """The one that run.json names."""
    return assay_named(str(run["settings"].get("assay")))


def load(output: PathLike, *, without: Collection[str] = ()) -> Results:
    """Read the folder of a finished run, but for the tables named in `without`."""
    folder = ResultsFolder(output)
    run = folder.finished_record()
    return read_results(folder, assay_of(run).readout(), run, without)


def report(results: PathLike | Sequence[PathLike], output: PathLike | None = None, **options: Any) -> Results:
    """Make the summaries and report.html again from the tables in one or more folders of results.

    One folder is updated in place, and its large tables of objects are read only if they are used. Several are
    merged into `output`, which is ./merged by default. The map, the criteria and the exclusions stay with the
    results until they are given again; `exclude` adds to the exclusions, and `include_all` clears them first.
    The shards of an array job are joined first, in their own folder. A file of counts that were made elsewhere
    can stand in place of the folders.
    """
    from paracount.run.reports import report_again, report_counts

    if any(Path(item).is_file() for item in as_list(results)):
        return _warned(report_counts(as_list(results), output, ReportOptions(**options), assay_of))
    return _warned(report_again(results, output, ReportOptions(**options), assay_of))


def trained_on_images(assay: Assay, inputs: list[Any], training: TrainingOptions) -> "tuple[Model, pd.DataFrame]":
    from paracount.learning.trainer import train_model
    from paracount.run.devices import open_backend
    from paracount.run.training import training_runner
    from paracount.run.workers import local_workers

    steps, start = assay.training_steps(inputs, training), assay.open_model(training.model)
    with local_workers(training.workers) as workers:
        runner = training_runner(workers, open_backend(training.device), progress=training.progress)
        return train_model(steps, start, training, runner)


def evaluate(output: PathLike | Results, truth: PathLike, **options: Any) -> "pd.DataFrame":
    """Compare a run with `truth`, on the fields that it names: points or counts for a plate, boxes for smears.

    `attrs["pairs"].table` of the result has each field's or well's two counts, the largest differences first.
    """
    from paracount.learning.evaluator import evaluate_run

    results = output if isinstance(output, Results) else load(output)
    assay = assay_of(results.run)
    return evaluate_run(assay.evaluation_steps(assay.evaluation_options.of(options, assay.name)), results, Path(truth))


def simulate(assay: str, output: PathLike, **options: Any) -> "Truth":
    """Write images, truth.csv and counts.csv."""
    from paracount.run.workers import local_workers

    chosen = assay_named(assay)
    with local_workers() as workers:
        return chosen.simulate(Path(output), chosen.simulation_options.of(options, assay), workers.mapper("simulate"))


def demo(output: PathLike = "demo", *, assay: str = "leishmania", seed: int = 0, progress: bool = False) -> Results:
    """Simulate images in `output`/images, and analyse them.

    They are a plate with an active, a toxic and an inactive compound, or three thin smears.
    """
    from paracount.run.workers import local_workers

    chosen, images = assay_named(assay), Path(output) / "images"
    if progress:
        print(f"Simulating images in {images}", file=sys.stderr)
    with local_workers() as workers:
        options = chosen.write_demo(images, seed, workers.mapper("simulate"))
    return counting_function(chosen)(images, output, overlays=True, progress=progress, **options)
