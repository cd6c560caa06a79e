"""A finished run with the decisions made on it. Each is on the disk at once, and the tables follow in memory."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
from filelock import FileLock

from paracount.commands import assay_of
from paracount.learning.training_marks import Key
from paracount.readouts.decisions import Decisions
from paracount.readouts.objects import corrected_tables
from paracount.run.corrections import UNCORRECTED, Edits, learned_file, rows_of, spliced
from paracount.run.reports import counted_tables, redone
from paracount.run.results import Results, Tables
from paracount.run.summaries import summarised
from paracount_storage.errors import InputError, writing
from paracount_storage.results.checks import CHECKS
from paracount_storage.results.claims import Workspace
from paracount_storage.results.corrections import CORRECTIONS, Correction, write_corrections
from paracount_storage.results.folder import COUNTED, SHARDS, ResultsFolder
from paracount_storage.results.saved_tables import CHOICES, read_parquet

_FIELDS_IN_MEMORY = 64


class Ledger:
    """It holds the folder only while it writes the tables, so other commands can run between, and it then reloads."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder, self.assay = folder, assay_of(folder.record())
        self.readout, self._seen = self.assay.readout(), tuple[Any, ...]()
        if self.readout.objects is None:
            raise InputError(f"`paracount review` does not serve {self.assay.name}")
        self.objects, self.unsaved = self.readout.objects, False
        self.refresh()

    def _versions(self) -> tuple[Any, ...]:
        files = *(self.folder.path / name for name in ("run.json", CORRECTIONS, CHECKS)), learned_file(self.folder)
        return tuple((file.stat().st_mtime_ns, file.stat().st_ino) if file.exists() else None for file in files)

    def refresh(self) -> None:
        """Take in what any other program has changed."""
        if self._seen == self._versions():
            return
        record, edits = self.folder.record(), Edits.of(self.folder)
        applied = record.get("corrections", {}).get("digest", Edits([], None).digest)
        if record.get(COUNTED) or record.get(SHARDS) or (record["complete"] and applied != edits.digest):
            self._publish(Decisions())
        self._counted, self._written = counted_tables(self.folder, self.readout, objects=False), edits.corrections
        self.fields, self.run = self._counted.fields, self._counted.run
        self.edits = edits.checked(self.objects, self.fields, strict=True)
        self._numbers = {key: number for number, key in enumerate(self.keys)}
        self._uncorrected = OrderedDict[Key, dict[str, pd.DataFrame]]()
        self._changed: dict[Key, dict[str, pd.DataFrame]] = {}
        self._results: Results | None = None
        self._seen = self._versions()

    @property
    def keys(self) -> list[Key]:
        return list(zip(self.fields[self.readout.specimen], self.fields["field"], strict=True))

    def row(self, key: Key) -> "pd.Series[Any]":
        if key not in self._numbers:
            raise InputError(f"these results have no field {key[1]} in {key[0]}")
        return self.fields.iloc[self._numbers[key]]

    def counted_row(self, key: Key) -> "pd.Series[Any]":
        if (row := self.row(key))["status"] != "ok":
            raise InputError(f"this field could not be counted: {row['error']}")
        return row

    @property
    def results(self) -> Results:
        """With every decision so far, but for the tables of objects that no summary needs."""
        if self._results is None:
            tables = Tables(self._counted.tables.data)
            for name in {"fields", *self.readout.objects_needed} & next(iter(self._changed.values()), {}).keys():
                parts, fields = (pd.concat([part[key] for part in self._changed.values()]) for key in (name, "fields"))
                whole = (
                    tables[name].assign(confirmed=tables[name].get("confirmed", False))
                    if name == "parasites"
                    else tables[name]
                )
                tables[name] = spliced(whole, parts, fields, self.fields)
            self._results = summarised(Results(tables, self.run), self.readout, Decisions())
        return self._results

    def _read(self, name: str, key: Key) -> pd.DataFrame:
        return read_parquet(
            self.folder.path / f"{name}.parquet",
            filters=[(self.readout.specimen, "==", key[0]), ("field", "==", key[1])],
        )

    def uncorrected(self, key: Key) -> dict[str, pd.DataFrame]:
        """One field's tables as they were counted."""
        if key not in self._uncorrected:
            fields = self.fields.loc[[self.row(key).name]]
            is_kept = f"{UNCORRECTED}fields.parquet" in self.run["files"] and len(
                self._read(f"{UNCORRECTED}fields", key)
            )
            tables = {
                name: self._read(UNCORRECTED * bool(is_kept) + name, key)
                for name in (self.objects.cell_table, "parasites")
            }
            tables["parasites"] = tables["parasites"].drop(columns="confirmed", errors="ignore")
            self._uncorrected[key] = {"fields": fields, **tables}
            while len(self._uncorrected) > _FIELDS_IN_MEMORY:
                self._uncorrected.popitem(last=False)
        return self._uncorrected[key]

    def uncorrected_cells(self, names: list[str]) -> pd.DataFrame:
        """These columns of every field's, which begin with the names that tell one cell from all others."""
        files = [f"{prefix}{self.objects.cell_table}.parquet" for prefix in (UNCORRECTED, "")]
        parts = [self.folder.read_table(file, names) for file in files if file in self.run["files"]]
        return pd.concat(parts).drop_duplicates(names[:3])

    def corrected(self, key: Key) -> dict[str, pd.DataFrame]:
        if key in self._changed:
            return self._changed[key]
        return self._with_edits(key) if self.edits.within([key]) else self.uncorrected(key)

    def _with_edits(self, key: Key) -> dict[str, pd.DataFrame]:
        tables, edits = dict(self.uncorrected(key)), self.edits.within([key])
        if "gallery" in self._counted.tables:
            tables["gallery"] = rows_of(self._counted.gallery, tables["fields"])
        return corrected_tables(self.objects, tables, self.run, edits.corrections, edits.learned)[0]

    @contextmanager
    def deciding(self) -> Iterator[None]:
        """Two reviews of one folder take turns, so that neither writes over the other's decision."""
        lock = Workspace(self.folder).path.with_name("decisions")
        with writing(self.folder.path):
            lock.parent.mkdir(exist_ok=True)
            held = FileLock(lock).acquire()
        with held:
            self.refresh()
            yield
            self._seen, self.unsaved = self._versions(), True

    def decide(self, correction: Correction) -> None:
        with self.deciding():
            if not Edits([correction], None).checked(self.objects, self.fields, strict=True):
                raise InputError(f"field {correction.field} could not be counted, so it has nothing to correct")
            self._rewrite([*self._written, correction], correction.key)

    def undo(self, correction: Correction) -> None:
        """The last decision that equals it."""
        with self.deciding():
            named = (
                Edits([one], None).checked(self.objects, self.fields, strict=True).corrections
                if one.key not in self._numbers
                else [one]
                for one in self._written
            )
            if rows := [row for row, same in enumerate(named) if correction in same]:
                self._rewrite([*self._written[: rows[-1]], *self._written[rows[-1] + 1 :]], correction.key)

    def _rewrite(self, corrections: Sequence[Correction], key: Key) -> None:
        write_corrections(self.folder.path, corrections, self.readout.specimen)
        self._written, edits = corrections, replace(self.edits, corrections=corrections)
        self.edits = edits.checked(self.objects, self.fields, strict=True)
        self._changed[key], self._results = self._with_edits(key), None

    def choose(self, choices: Mapping[Key, tuple[bool, bool]]) -> dict[Key, list[bool]]:
        """Say whether each field is excluded, and whether included. Returns what was said before."""
        before = {key: [bool(self.row(key)[name]) for name in CHOICES] for key in choices}
        self.save(Decisions(choices=choices))
        return before

    def save(self, decisions: Decisions | None = None) -> None:
        """Write the tables and the report again."""
        self._publish(decisions or Decisions())
        self.refresh()

    def _publish(self, decisions: Decisions) -> None:
        with Workspace(self.folder).held():
            redone(self.assay, self.folder, decisions)
        self.unsaved = False
