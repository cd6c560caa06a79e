"""The tables of a run."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd

from paracount_storage.results import ResultsFolder, table_files


@dataclass(frozen=True, eq=False)
class Results:
    """Each table is an attribute, such as `fields`; docs/outputs.md describes them. `run` is run.json."""

    tables: dict[str, pd.DataFrame]
    run: dict[str, Any]

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"this run has no table {name}. It has {', '.join(tables)}")
        return tables[name]

    def save(self, folder: ResultsFolder) -> None:
        """The folder looks complete only once all its tables are of this run."""
        folder.write_record({**self.run, "complete": False})
        self.update(folder, self.tables)

    def update(self, folder: ResultsFolder, names: Collection[str]) -> None:
        """Write the named tables, run.json and the report. The report is last, so that it cannot cost the counts."""
        from paracount.reporting.page import report_page

        files = table_files(self.run)
        for name in names:
            folder.write_table(files[name], self.tables[name])
        folder.write_record(self.run)
        folder.write_report(report_page(self.tables, self.run))


def load(output: str | os.PathLike[str], *, without: Collection[str] = ()) -> Results:
    """Read the folder of a finished run, but for the tables named in `without`."""
    folder = ResultsFolder(output)
    run = folder.record()
    files = {name: file for name, file in table_files(run).items() if name not in without}
    return Results({name: folder.read_table(file) for name, file in files.items()}, run)
