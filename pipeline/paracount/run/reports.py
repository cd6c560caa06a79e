"""`paracount.report`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount.assay import Assay
from paracount.options import PathLike, ReportOptions, as_list
from paracount.readouts.decisions import Decisions
from paracount.readouts.readout import LAYOUT_FILE, SHEET_FILE, Readout
from paracount.readouts.time_points import physical_plates
from paracount.run.corrections import UNCORRECTED, is_corrected, kept_tables, with_checks, with_corrections
from paracount.run.merging import merged
from paracount.run.results import Results, SavedTable, Tables, read_results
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
    decisions = _decisions(readout := assay.readout(), options)
    with ExitStack() as stack:
        for source in map(ResultsFolder, paths):
            if source.record().get(SHARDS) or in_place:
                stack.enter_context(Workspace(source).held())
        if in_place:
            return redone(assay, folder, decisions)
        return _merged_into(folder, assays, readout, decisions, options.overwrite)


def report_counts(
    files: Sequence[PathLike],
    output: PathLike | None,
    options: ReportOptions,
    assay_of: Callable[[dict[str, Any]], Assay],
) -> Results:
    """Each file is an experiment. Only counts of infected cultures come in files."""
    if output is None or not all(Path(file).is_file() for file in files):
        raise InputError("give files of counts by themselves, and a folder for their results with -o")
    readout, runs = assay_of({"settings": {"assay": "leishmania"}}).readout(), {}
    for path in _distinct(files):
        fields, run = readout.imported(path, options.count_column)
        runs[path.with_suffix("")] = Results(Tables(fields=fields), run | {"earlier_corrections": 0})
    return _saved_as_one(ResultsFolder(output), runs, readout, _decisions(readout, options), options.overwrite)


def _decisions(readout: Readout, options: ReportOptions) -> Decisions:
    choices: dict[str, Any] = {"exclude": as_list(options.exclude or []), "include": as_list(options.include or [])}
    others = {name: getattr(options, name) for name in ("include_all", "min_parasites", "csv")}
    return replace(readout.read_decisions(options), **choices, **others)


def redone(assay: Assay, folder: ResultsFolder, decisions: Decisions) -> Results:
    """In place. The caller holds the folder."""
    readout, sharded = assay.readout(), folder.record().get(SHARDS)
    corrected = readout.objects is not None and is_corrected(folder)
    counted = joined_shards(assay, folder) if sharded else counted_tables(folder, readout, objects=corrected)
    _add_layout(counted, readout, decisions)
    folder.check_room_for([*(readout.map_files if "layout" in counted.tables else ()), REPORT])
    if sharded:
        return summarise_and_save(counted, readout, decisions, folder)
    counted = with_corrections(counted, readout, folder, strict=True)
    results = with_checks(summarised(counted, readout, decisions), readout, folder)
    # The rows that corrections replace are saved first, so that no stop between the files can lose them.
    objects = (
        [*kept_tables(readout.objects), readout.objects.cell_table, "parasites", "gallery"]
        if readout.objects and corrected
        else []
    )
    changed = [
        name for name in (*objects, *readout.summary_tables, "fields", "layout", "samples") if name in results.tables
    ]
    changed += readout.object_tables[:1] if decisions.min_parasites and not corrected else []
    results.update(folder, readout, changed, counts_stay=True)
    return results


def _merged_into(
    folder: ResultsFolder, assays: Mapping[Path, Assay], readout: Readout, decisions: Decisions, overwrite: bool
) -> Results:
    """`assays` are by the folder of each run."""
    for path, assay in assays.items():
        if ResultsFolder(path).record().get(SHARDS):
            redone(assay, ResultsFolder(path), Decisions())
    runs = {path: _as_corrected(ResultsFolder(path), assay.readout()) for path, assay in assays.items()}
    return _saved_as_one(folder, runs, readout, decisions, overwrite)


def _saved_as_one(
    folder: ResultsFolder, runs: Mapping[Path, Results], readout: Readout, decisions: Decisions, overwrite: bool
) -> Results:
    counted = merged(runs, readout, new_map=decisions.plate_map is not None)
    _add_layout(counted, readout, decisions)
    results = summarised(counted, readout, decisions)  # What it refuses is refused before the folder is touched.
    claimed = [*counted.run["files"], *(readout.map_files if decisions.plate_map else ()), REPORT]
    with Workspace(folder).held(counted.run | {"files": claimed}, overwrite=overwrite) as counted.run["files"]:
        if folder.record()["complete"] or is_corrected(folder):
            counted = with_corrections(counted, readout, folder, strict=False)
            results = summarised(counted, readout, decisions, folder)
        results.save(folder, readout)
    return results


def _as_corrected(folder: ResultsFolder, readout: Readout) -> Results:
    """To a merged run, the corrected objects are those that were counted."""
    counted = with_corrections(counted_tables(folder, readout, objects=True), readout, folder, strict=True)
    tables = {name: table for name, table in counted.tables.items() if not name.startswith(UNCORRECTED)}
    run = {name: value for name, value in counted.run.items() if name not in ("corrections", "checks")}
    run["files"] = [file for file in run["files"] if not file.startswith(UNCORRECTED)]
    earlier = run.get("earlier_corrections", 0) + counted.run.get("corrections", {}).get("applied", 0)
    return Results(Tables(tables), run | {"earlier_corrections": earlier})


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


def counted_tables(folder: ResultsFolder, readout: Readout, *, objects: bool) -> Results:
    """A run's tables other than its summaries. Without `objects`, those are read only if they are asked for."""
    run = folder.record()
    # A report that stopped half-way may have listed a first map, or its first uncorrected rows, without saving them.
    new = [
        file
        for file in run["files"]
        if run.get(COUNTED) and (file in (LAYOUT_FILE, SHEET_FILE) or file.startswith(UNCORRECTED))
    ]
    unsaved = [Path(file).stem for file in new if not (folder.path / file).exists()]
    run = run | {"complete": True} if run.pop(COUNTED, False) else folder.finished_record()
    unneeded = (
        ()
        if objects
        else table_files(run).keys() - {"fields", "layout", "samples", "previews", *readout.objects_needed}
    )
    counted = read_results(folder, readout, run, without=(*readout.summary_tables, *unneeded, *unsaved))
    # A CSV does not say which columns are counts, and the count of a failed field is empty.
    fields = readout.upgraded_fields(counted.fields.convert_dtypes(), folder.read_table)
    fields = fields.assign(**{name: False for name in CHOICES if name not in fields})
    paths = {name: folder.path / f"{name}.parquet" for name in readout.object_tables if name in unneeded}
    unread = {name: SavedTable.at(path) for name, path in paths.items() if path.exists()}
    return Results(counted.tables | unread | {"fields": fields}, counted.run)
