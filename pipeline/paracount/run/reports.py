"""`paracount.report`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount.assay import Assay
from paracount.options import PathLike, ReportOptions, as_list
from paracount.readouts.decisions import Decisions
from paracount.readouts.readout import LAYOUT_FILE, Readout
from paracount.readouts.time_points import physical_plates
from paracount.run.merging import merged
from paracount.run.results import Results, read_results
from paracount.run.shards import joined_shards
from paracount.run.summaries import summarise_and_save, summarised
from paracount_storage.errors import InputError
from paracount_storage.results.claims import Workspace
from paracount_storage.results.folder import COUNTED, REPORT, SHARDS, ResultsFolder, table_files
from paracount_storage.results.saved_tables import CHOICES


def report_again(
    results: PathLike | Sequence[PathLike],
    output: PathLike | None,
    options: ReportOptions,
    assay_of: Callable[[dict[str, Any]], Assay],
) -> Results:
    """`assay_of` is given a folder's run.json."""
    paths, folder = _distinct(results), ResultsFolder(destination(results, output))
    in_place = paths == [folder.path.resolve()]
    if not in_place and folder.path.resolve() in paths:
        raise InputError(f"{folder.path} is one of the runs to merge. Choose another folder for the result")
    assays = {path: assay_of(ResultsFolder(path).record()) for path in paths}
    assay = assays[paths[0]]
    readout, exclude, include = assay.readout(), as_list(options.exclude or []), as_list(options.include or [])
    decisions = replace(readout.decisions(options), exclude=exclude, include=include, include_all=options.include_all)
    with ExitStack() as stack:
        for source in map(ResultsFolder, paths):
            if source.record().get(SHARDS) or in_place:
                stack.enter_context(Workspace(source).held())
        if in_place:
            return _redone(assay, folder, decisions)
        return _merged_into(folder, assays, readout, decisions, options.overwrite)


def _redone(assay: Assay, folder: ResultsFolder, decisions: Decisions) -> Results:
    readout, sharded = assay.readout(), folder.record().get(SHARDS)
    counted = joined_shards(assay, folder) if sharded else _counts(folder, readout, objects=False)
    _add_layout(counted, readout, decisions)
    folder.check_room_for([*(readout.map_files if "layout" in counted.tables else ()), REPORT])
    if sharded:
        return summarise_and_save(counted, readout, decisions, folder)
    results = summarised(counted, readout, decisions)
    changed = [name for name in (*readout.summary_tables, "fields", "layout") if name in results.tables]
    results.update(folder, readout, changed, counts_stay=True)
    return results


def _merged_into(
    folder: ResultsFolder, assays: Mapping[Path, Assay], readout: Readout, decisions: Decisions, overwrite: bool
) -> Results:
    """`assays` are by the folder of each run."""
    for path, assay in assays.items():
        if ResultsFolder(path).record().get(SHARDS):
            _redone(assay, ResultsFolder(path), Decisions())
    runs = {path: _counts(ResultsFolder(path), assay.readout(), objects=True) for path, assay in assays.items()}
    counted = merged(runs, readout, new_map=decisions.plate_map is not None)
    _add_layout(counted, readout, decisions)
    results = summarised(counted, readout, decisions)  # What it refuses is refused before the folder is touched.
    claimed = [*counted.run["files"], *(readout.map_files if decisions.plate_map else ()), REPORT]
    with Workspace(folder).held(counted.run | {"files": claimed}, overwrite=overwrite) as counted.run["files"]:
        if folder.record()["complete"]:
            results = summarised(counted, readout, decisions, folder)
        results.save(folder, readout)
    return results


def _add_layout(counted: Results, readout: Readout, decisions: Decisions) -> None:
    wells = counted.fields[[readout.specimen, "well"]].to_numpy(object, na_value=None)
    physical = physical_plates(counted.fields, readout.specimen)
    counted.tables.update(readout.map_tables(decisions, map(tuple, wells), physical))


def destination(results: PathLike | Sequence[PathLike], output: PathLike | None) -> Path:
    return Path(output or (as_list(results)[0] if len(_distinct(results)) == 1 else "merged"))


def _distinct(results: PathLike | Sequence[PathLike]) -> list[Path]:
    if not (paths := list(dict.fromkeys(Path(item).resolve() for item in as_list(results)))):
        raise InputError("name at least one folder of results")
    return paths


def _counts(folder: ResultsFolder, readout: Readout, *, objects: bool) -> Results:
    """A run's tables other than its summaries. Without `objects`, only those that the readout needs."""
    run = folder.record()
    # A report that stopped half-way may have listed a first map without saving it.
    unsaved = ["layout"] if run.get(COUNTED) and not (folder.path / LAYOUT_FILE).exists() else []
    run = run | {"complete": True} if run.pop(COUNTED, False) else folder.finished_record()
    unneeded = () if objects else table_files(run).keys() - {"fields", "layout", "previews", *readout.objects_needed}
    counted = read_results(folder, readout, run, without=(*readout.summary_tables, *unneeded, *unsaved))
    # A CSV does not say which columns are counts, and the count of a failed field is empty.
    fields = readout.upgraded_fields(counted.fields.convert_dtypes(), folder.read_table)
    fields = fields.assign(**{name: False for name in CHOICES if name not in fields})
    return Results(counted.tables | {"fields": fields}, counted.run)
