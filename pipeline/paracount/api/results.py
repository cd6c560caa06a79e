"""The tables of a run."""

import os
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
        for name, file in table_files(self.run).items():
            folder.write_table(file, self.tables[name])
        folder.write_record(self.run)


def load(output: str | os.PathLike[str]) -> Results:
    """Read the folder of a finished run."""
    folder = ResultsFolder(output)
    run = folder.record()
    return Results({name: folder.read_table(file) for name, file in table_files(run).items()}, run)
