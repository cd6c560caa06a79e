"""A run's finished fields and tiles, in one SQLite file that only that run opens."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError

# It is part of every stamp, so that work saved in another form is done again.
CHECKPOINT_FORMAT = 6
# With an exclusive lock, the write-ahead log needs no shared memory, which network file systems lack. NORMAL makes a
# commit one plain write: it outlives a killed process, and a power cut loses only the last few.
_SETUP = """
PRAGMA trusted_schema = OFF;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS fields (field TEXT PRIMARY KEY, stamp TEXT, pictures TEXT, result BLOB);
CREATE TABLE IF NOT EXISTS candidates (field TEXT PRIMARY KEY, packed BLOB);
CREATE TABLE IF NOT EXISTS tiles (
    field TEXT, stamp TEXT, tile_px INT, stage INT, number INT, report BLOB, PRIMARY KEY (field, tile_px, stage, number)
);
"""


def field_key(plate: str, field: str) -> str:
    return ascii((plate, field))


class Journal:
    """A `stamp` is a digest of all that a field's result depends on. Work under another stamp counts for nothing."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.tiles_reused = 0

    def query(self, statement: str, *values: object) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def pictures_of(self, field: str, stamp: str) -> set[str] | None:
        """The kinds of picture that were saved as the field was counted, or None if it has not been."""
        rows = self.query("SELECT pictures FROM fields WHERE field = ? AND stamp = ?", field, stamp)
        return set(rows[0][0].split()) if rows else None

    def add(self, field: str, stamp: str, pictures: set[str], result: bytes, candidates: bytes | None) -> None:
        with self._connection:
            self.query("BEGIN")
            self.query("REPLACE INTO candidates VALUES (?, ?)", field, candidates)
            self.query("REPLACE INTO fields VALUES (?, ?, ?, ?)", field, stamp, " ".join(sorted(pictures)), result)
            self.query("DELETE FROM tiles WHERE field = ?", field)

    def is_empty(self) -> bool:
        return not self.query("SELECT 1 FROM fields UNION ALL SELECT 1 FROM tiles LIMIT 1")

    def fields_with_candidates(self) -> list[str]:
        return [field for (field,) in self.query("SELECT field FROM candidates WHERE packed IS NOT NULL")]

    def candidates(self, field: str) -> bytes:
        return bytes(self.query("SELECT packed FROM candidates WHERE field = ?", field)[0][0])

    def result(self, field: str) -> bytes:
        return bytes(self.query("SELECT result FROM fields WHERE field = ?", field)[0][0])


@dataclass(frozen=True)
class SavedTiles:
    """Those of one field."""

    journal: Journal
    field: str
    stamp: str

    def reports(self, tile_px: int, stage: int) -> dict[int, bytes]:
        statement = "SELECT number, report FROM tiles WHERE field = ? AND stamp = ? AND tile_px = ? AND stage = ?"
        found = dict(self.journal.query(statement, self.field, self.stamp, tile_px, stage))
        self.journal.tiles_reused += len(found)
        return found

    def add(self, tile_px: int, stage: int, number: int, report: bytes) -> None:
        values = self.field, self.stamp, tile_px, stage, number, report
        self.journal.query("REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", *values)


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """Without a path, it is kept in memory. A refused run leaves no empty one to bar other settings."""
    empty = False
    try:
        with closing(sqlite3.connect(path or ":memory:", isolation_level=None)) as connection:
            connection.executescript(_SETUP)
            journal = Journal(connection)
            try:
                yield journal
            except InputError:
                empty = journal.is_empty()
                raise
    except sqlite3.OperationalError as error:
        raise InputError(f"{path} cannot be written: {error}. Check the free space and the quota") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged: {error}. Pass --overwrite to start afresh") from error
    finally:
        if path and empty:
            path.unlink()
