"""The tables of a run."""

import html
import os
from collections import UserDict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.readouts.readout import Readout
from paracount_storage.errors import InputError, reading, writing
from paracount_storage.phrases import some
from paracount_storage.results.folder import (
    COUNTED,
    CSV_COPIES,
    REPORT,
    SHARDS,
    WORKBOOK,
    ResultsFolder,
    replacing,
    table_files,
)
from paracount_storage.results.saved_tables import altered, checked_fields, read_parquet
from paracount_storage.results.table_streams import column_names, row_count
from paracount_storage.results.workbook import write_workbook

# A saved table up to this size is read at once, so that it outlives its folder.
_SMALL_TABLE_ROWS = 100_000


@dataclass(frozen=True)
class SavedTable:
    """A Parquet file that has not been read."""

    path: Path
    size_bytes: int
    modified_ns: int

    @classmethod
    def at(cls, path: Path) -> "SavedTable":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def read(self, columns: list[str] | None = None) -> pd.DataFrame:
        with reading(self.path):
            if self != self.at(self.path):
                raise InputError(f"{self.path} has been replaced since this run. Read it with paracount.load")
            return read_parquet(self.path, columns)

    def moved(self, path: Path) -> "SavedTable":
        with writing(path):
            return replace(self, path=self.path.replace(path.absolute()))


class Tables(UserDict[str, pd.DataFrame]):
    """Data frames by name. A `SavedTable` among them is read when it is first asked for."""

    def __getitem__(self, name: str) -> pd.DataFrame:
        if isinstance(self.data[name], SavedTable):
            self.data[name] = self.data[name].read()
        return self.data[name]

    def columns(self, name: str, columns: list[str]) -> pd.DataFrame:
        """Those of them that it has, without reading the others, or keeping these."""
        if isinstance(table := self.data[name], SavedTable):
            saved = column_names(table.path)
            return table.read([column for column in columns if column in saved])
        return table[[column for column in columns if column in table]]


@dataclass(frozen=True, eq=False)
class Results:
    """Each table is an attribute, such as `fields`; docs/outputs.md describes them. `run` is run.json."""

    tables: Tables
    run: dict[str, Any]

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"this run has no table {name}. It has {', '.join(tables)}")
        return tables[name]

    def __repr__(self) -> str:
        return f"<paracount.Results of {len(self.fields):,} fields, with the tables {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        """For a notebook: the table that answers most, and the names of the rest."""
        name = next(
            name for name in ("conditions", "compounds", "slides", "wells", "fields") if len(self.tables.get(name, ()))
        )
        names = ", ".join(f"<code>.{html.escape(name)}</code>" for name in self.tables)
        table = (
            self.tables[name]
            .dropna(axis=1, how="all")
            .to_html(max_rows=20, max_cols=16, index=False, na_rep="", float_format="{:.3g}".format)
        )
        heading = f"<p>paracount's results for {len(self.fields):,} fields. This is <code>.{name}</code>.</p>"
        return f"{heading}{table}<p>The tables are {names}.</p>"

    def save(self, folder: ResultsFolder, readout: Readout) -> None:
        self.update(folder, readout, list(self.tables))

    def update(
        self, folder: ResultsFolder, readout: Readout, names: Collection[str], *, counts_stay: bool = False
    ) -> None:
        """Write the named tables, run.json and the report. The report is last, so that it cannot cost the counts.

        The folder looks complete only once all its tables agree. Until then, it says what would finish it.
        """
        earlier, files = folder.record(), table_files(self.run)
        # A workbook of that name which the user made stays theirs.
        if WORKBOOK not in self.run["files"] and (
            WORKBOOK in earlier["files"] or not (folder.path / WORKBOOK).exists()
        ):
            self.run["files"].append(WORKBOOK)
        copies = [file for file in self.run["files"] if file.startswith(f"{CSV_COPIES}/")]
        folder.check_room_for([*(files[name] for name in names), *copies])
        outdated = [file for file in table_files(earlier).values() if file not in self.run["files"]]
        unfinished = {"complete": False, COUNTED: counts_stay, SHARDS: earlier.get(SHARDS)}
        folder.write_record({**self.run, "files": self.run["files"] + outdated, **unfinished})
        for name in names:
            if isinstance(table := self.tables.data[name], SavedTable):
                saved = table.moved(folder.path / files[name])
                self.tables[name] = saved.read() if row_count(saved.path) <= _SMALL_TABLE_ROWS else saved
            else:
                folder.write_table(files[name], table)
        folder.remove(outdated)
        folder.write_record(self.run)
        folder.write_page(REPORT, readout.page(self.tables, self.run))
        for file in copies:
            folder.write_table(file, self.tables[Path(file).stem])
        if WORKBOOK in self.run["files"]:
            sheets = {
                name: self.tables[name]
                for name in (*readout.summary_tables, "fields")
                if files.get(name, "").endswith(".csv")
            }
            with replacing(folder.path / WORKBOOK) as temporary:
                write_workbook(temporary, sheets | readout.pasting_sheets(self.tables, self.run))


def read_table(folder: ResultsFolder, readout: Readout, file: str) -> pd.DataFrame:
    table = folder.read_table(file, text_columns=[readout.specimen, *readout.text_columns])
    if file != "fields.csv":
        return table
    checks = readout.field_checks
    if folder.record()["settings"].get("method") == "imported":  # Other programs give only some of the counts.
        checks = replace(
            checks,
            counts=[name for name in checks.counts if table.get(name, pd.Series([0])).notna().any()],
            optional_counts=(),
        )
    return checked_fields(table, folder.path / file, checks)


def read_results(folder: ResultsFolder, readout: Readout, run: dict[str, Any], without: Collection[str]) -> Results:
    folder.check_settings(run, readout.required_settings)
    files = {name: file for name, file in table_files(run).items() if name not in without}
    tables = {name: read_table(folder, readout, file) for name, file in files.items()}
    if "fields" in tables:
        _check_names(tables, readout, run, folder.path / files["fields"])
        if run["paracount_version"] == "0.1.0":
            tables["fields"]["error"] = _without_input_folders(tables["fields"]["error"], run["settings"]["inputs"])
    return Results(Tables(tables), run)


def _check_names(tables: dict[str, pd.DataFrame], readout: Readout, run: dict[str, Any], path: Path) -> None:
    """Spreadsheets turn names such as 007 and 1-2 into numbers and dates, which then match no other table."""
    fields = tables["fields"]
    names = {readout.specimen: {entry["plate"] for entry in run["calibration"]}}
    names["field"] = {
        name for key in readout.tables_by_field if key in tables for name in tables[key]["field"].unique()
    }
    for column, expected in names.items():
        if lost := sorted(expected - set(fields[column])):
            raise altered(path, f"it no longer has the {column} {some(lost, 5)}")


def _without_input_folders(errors: pd.Series, inputs: list[str]) -> pd.Series:
    """The first release gave a file's whole path, which can name a patient."""
    for folder in sorted({str(Path(item).parent) for item in inputs} - {".", os.sep}, key=len, reverse=True):
        errors = errors.astype("string[python]").str.replace(folder + os.sep, "", regex=False)
    return errors.astype("string")
