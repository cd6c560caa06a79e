"""From counted fields to the tables that sum them up. Nothing here reads an image."""

from pathlib import Path

import pandas as pd

from paracount.readouts.decisions import Decisions
from paracount.readouts.exclusions import named_fields, rows_among
from paracount.readouts.readout import LAYOUT_FILE, SHEET_FILE, Readout
from paracount.run.corrections import kept_tables, with_checks, with_corrections
from paracount.run.results import Results, Tables, read_table
from paracount_storage.errors import InputError
from paracount_storage.results.folder import CSV_COPIES, REPORT, ResultsFolder, table_files
from paracount_storage.results.saved_tables import CHOICES


def summarise_and_save(
    counted: Results, readout: Readout, decisions: Decisions, folder: ResultsFolder | None
) -> Results:
    counted = with_corrections(counted, readout, folder, strict=False) if folder else counted
    results = with_checks(summarised(counted, readout, decisions, folder), readout, folder)
    if folder:
        results.save(folder, readout)
    return results


def summarised(
    counted: Results, readout: Readout, decisions: Decisions, folder: ResultsFolder | None = None
) -> Results:
    """Results with every summary. If they are to replace those in `folder`, they keep its map and exclusions."""
    if folder:
        counted = _with_earlier_decisions(counted, readout, folder)
    tables, run = Tables(counted.tables.data), dict(counted.run)
    tables["fields"] = _with_choices(tables["fields"], readout.specimen, decisions)
    run |= {f"{name}_fields": int(tables["fields"][name].sum()) for name in CHOICES}
    if decisions.min_parasites is not None:
        recounted, settings = readout.with_min_parasites(tables, run, decisions.min_parasites)
        tables, run = tables | recounted, run | settings
    summaries, record = readout.all_summaries(tables, run, decisions)
    tables |= summaries
    run |= record
    optional = [*readout.optional_files, "previews.parquet"]
    optional += [f"{name}.parquet" for name in kept_tables(readout.objects)] if readout.objects else []
    unwritten = [file for file in optional if Path(file).stem not in tables]
    if decisions.csv:
        run["files"] = [
            *run["files"],
            *(f"{CSV_COPIES}/{name}.csv" for name in readout.object_tables if name in tables),
        ]
    run["files"] = [file for file in dict.fromkeys([*run["files"], *optional, REPORT]) if file not in unwritten]
    run["text_columns"] = {
        file: [column for column, kind in tables[name].dtypes.items() if isinstance(kind, pd.StringDtype)]
        for name, file in table_files(run).items()
        if file.endswith(".csv")
    }
    return Results(tables, run)


def _with_choices(fields: pd.DataFrame, specimen: str, decisions: Decisions) -> pd.DataFrame:
    """A field is `excluded` or `included` by the last word on it."""
    out, back = (
        named_fields(fields, specimen, decisions.exclude),
        named_fields(fields, specimen, decisions.include, "include"),
    )
    if (out & back).any():
        raise InputError(f"field {fields['field'][out & back].iloc[0]} is both excluded and included")
    excluded, included = (fields[name].astype(bool) if name in fields else out & False for name in CHOICES)
    excluded, included = out | excluded & ~back & (not decisions.include_all), back | included & ~out
    for row, key in enumerate(zip(fields[specimen], fields["field"], strict=True) if decisions.choices else ()):
        if key in decisions.choices:
            excluded.iloc[row], included.iloc[row] = decisions.choices[key]
    if excluded.all():
        raise InputError("that would exclude every field")
    return fields.assign(excluded=excluded, included=included)


def _with_earlier_decisions(counted: Results, readout: Readout, folder: ResultsFolder) -> Results:
    """Even from a run that stopped as it replaced the tables, since the old and the new both hold the decisions."""
    earlier, tables = folder.record(), Tables(counted.tables.data)
    kept = {name: earlier[name] for name in ("criteria", "plate_map", "map_columns", "reference") if name in earlier}
    present = [file for file in earlier["files"] if "/" not in file and (folder.path / file).exists()]
    for file in {LAYOUT_FILE, SHEET_FILE} & set(present):
        tables.setdefault(Path(file).stem, folder.read_table(file))
    for name in CHOICES:
        if earlier.get(f"{name}_fields") and "fields.csv" in present:
            before, now = read_table(folder, readout, "fields.csv"), tables["fields"]
            again = rows_among(now, before[before[name]], [readout.specimen, "field"])
            tables["fields"] = now.assign(**{name: again | now.get(name, False)})
    run = kept | counted.run
    if "criteria" in kept:
        run["criteria"] = kept["criteria"] | run["criteria"]
    return Results(tables, run)
