"""The tables of a run."""

import os
from dataclasses import dataclass
from typing import Any

import pandas as pd

from paracount_storage.results import TABLES, ResultsFolder


@dataclass(frozen=True, eq=False)
class Results:
    """docs/outputs.md describes the columns. `run` is the content of run.json."""

    fields: pd.DataFrame
    wells: pd.DataFrame
    hosts: pd.DataFrame
    parasites: pd.DataFrame
    run: dict[str, Any]

    def save(self, folder: ResultsFolder) -> None:
        """The folder looks complete only once all its tables are of this run."""
        folder.write_record({**self.run, "complete": False})
        for name in TABLES:
            folder.write_table(name, getattr(self, name.partition(".")[0]))
        folder.write_record(self.run)


def load(output: str | os.PathLike[str]) -> Results:
    """Read the folder of a finished run."""
    folder = ResultsFolder(output)
    return Results(**{name.partition(".")[0]: folder.read_table(name) for name in TABLES}, run=folder.record())
