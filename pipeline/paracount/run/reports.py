"""`paracount.report`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from paracount.assay import Assay
from paracount.options import PathLike, ReportOptions, as_list
from paracount.readouts.time_points import physical_plates
from paracount.readouts.wells.infection import squared_loads
from paracount.run.merging import merged
from paracount.run.results import Results, read_results
from paracount.run.shards import joined_shards
from paracount.run.summaries import SCREEN_FILES, Review
from paracount_storage.errors import InputError
from paracount_storage.results.claims import Workspace
from paracount_storage.results.folder import COUNTED, REPORT, SHARDS, ResultsFolder

_SUMMARIES = ("wells", "plates", "compounds", "slides")


def report_again(
    results: PathLike | Sequence[PathLike],
    output: PathLike | None,
    options: ReportOptions,
    assay_named: Callable[[str], Assay],
) -> Results:
    review = replace(Review.of(options), exclude=as_list(options.exclude or []), include_all=options.include_all)
    paths, folder = _distinct(results), ResultsFolder(destination(results, output))
    in_place = paths == [folder.path.resolve()]
    if not in_place and folder.path.resolve() in paths:
        raise InputError(f"{folder.path} is one of the runs to merge. Choose another folder for the result")
    with ExitStack() as stack:
        for source in map(ResultsFolder, paths):
            if source.record().get(SHARDS) or in_place:
                stack.enter_context(Workspace(source).held())
        assay = assay_named(ResultsFolder(paths[0]).record()["settings"]["assay"])
        return (
            _redone(assay, folder, review)
            if in_place
            else _merged_into(assay, folder, paths, review, options.overwrite)
        )


def _redone(assay: Assay, folder: ResultsFolder, review: Review) -> Results:
    sharded = folder.record().get(SHARDS)
    counted = _mapped(
        joined_shards(assay.counter(assay.counting_options()), folder)
        if sharded
        else _counts(folder.path, objects=False),
        review,
    )
    folder.check_room_for([*(SCREEN_FILES if "layout" in counted.tables else ()), REPORT])
    if sharded:
        return review.published(counted, folder)
    summarised = review.summarised(counted)
    changed = [name for name in (*_SUMMARIES, "fields", "layout") if name in summarised.tables]
    summarised.update(folder, changed, counts_stay=True)
    return summarised


def _merged_into(assay: Assay, folder: ResultsFolder, paths: list[Path], review: Review, overwrite: bool) -> Results:
    for source in map(ResultsFolder, paths):
        if source.record().get(SHARDS):
            _redone(assay, source, Review())
    runs = {path: _counts(path, objects=True) for path in paths}
    counted = _mapped(merged(runs, new_map=review.plate_map is not None), review)
    summarised = review.summarised(counted)  # What it refuses is refused before the folder is touched.
    claimed = [*counted.run["files"], *(SCREEN_FILES if review.plate_map else ()), REPORT]
    with Workspace(folder).held(counted.run | {"files": claimed}, overwrite=overwrite) as counted.run["files"]:
        if folder.record()["complete"]:
            summarised = review.summarised(counted, folder)
        summarised.save(folder)
    return summarised


def _mapped(counted: Results, review: Review) -> Results:
    fields = counted.fields
    if "slide" in fields and (review.plate_map or review.map_columns or review.criteria):
        raise InputError("these are results of blood smears, which have no plate map and no criteria for hits")
    if review.plate_map:
        wells = fields[["plate", "well"]].to_numpy(object, na_value=None)
        counted.tables.update(review.layout_for(map(tuple, wells), physical_plates(fields)))
    return counted


def destination(results: PathLike | Sequence[PathLike], output: PathLike | None) -> Path:
    return Path(output or (as_list(results)[0] if len(_distinct(results)) == 1 else "merged"))


def _distinct(results: PathLike | Sequence[PathLike]) -> list[Path]:
    if not (paths := list(dict.fromkeys(Path(item).resolve() for item in as_list(results)))):
        raise InputError("name at least one folder of results")
    return paths


def _counts(path: Path, *, objects: bool) -> Results:
    """A run's tables other than its summaries."""
    folder = ResultsFolder(path)
    run = folder.record()
    # A report that stopped half-way may have listed a first map without saving it.
    unsaved = ["layout"] if run.get(COUNTED) and not (path / "layout.parquet").exists() else []
    run = run | {"complete": True} if run.pop(COUNTED, False) else folder.finished_record()
    of_plates = "wells.csv" in run["files"]
    unneeded = () if objects else ("hosts", "parasites") if of_plates else ("cells",)
    counted = read_results(folder, run, without=(*_SUMMARIES, *unneeded, *unsaved))
    # A CSV does not say which columns are counts, and the count of a failed field is empty.
    fields = counted.fields.convert_dtypes()
    if of_plates and "squared_loads" not in fields:
        hosts = folder.read_table("hosts.parquet", ["plate", "field", "parasites", "infected"], unfinished=True)
        fields["squared_loads"] = squared_loads(fields, hosts)
    if "excluded" not in fields:
        fields["excluded"] = False
    return Results(counted.tables | {"fields": fields}, counted.run)
