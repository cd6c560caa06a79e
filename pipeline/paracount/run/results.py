"""The tables of a run."""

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
from paracount_storage.results.folder import COUNTED, SHARDS, ResultsFolder, table_files
from paracount_storage.results.saved_tables import altered, checked_fields, read_parquet
from paracount_storage.results.table_streams import column_names, row_count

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
            return table.read([column for column in columns if column in column_names(table.path)])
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

    def save(self, folder: ResultsFolder, readout: Readout) -> None:
        self.update(folder, readout, list(self.tables))

    def update(
        self, folder: ResultsFolder, readout: Readout, names: Collection[str], *, counts_stay: bool = False
    ) -> None:
        """Write the named tables, run.json and the report. The report is last, so that it cannot cost the counts.

        The folder looks complete only once all its tables agree. Until then, it says what would finish it.
        """
        folder.write_record({**self.run, "complete": False, COUNTED: counts_stay, SHARDS: folder.record().get(SHARDS)})
        files = table_files(self.run)
        for name in names:
            if isinstance(table := self.tables.data[name], SavedTable):
                saved = table.moved(folder.path / files[name])
                self.tables[name] = saved.read() if row_count(saved.path) <= _SMALL_TABLE_ROWS else saved
            else:
                folder.write_table(files[name], table)
        folder.write_record(self.run)
        folder.write_report(readout.page(self.tables, self.run))


def read_table(folder: ResultsFolder, readout: Readout, file: str) -> pd.DataFrame:
    table = folder.read_table(file, text_columns=[readout.specimen, *readout.text_columns])
    return checked_fields(table, folder.path / file, readout.field_checks) if file == "fields.csv" else table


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
