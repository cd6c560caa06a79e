"""Apply a folder's corrections to its tables. The rows that they change are kept, so every correction can be undone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.checks import check_figures
from paracount.readouts.objects import Objects, check_correction, corrected_tables, field_rows
from paracount.readouts.readout import Readout
from paracount.reporting.notices import Run
from paracount.run.results import Results, Tables
from paracount_storage.errors import InputError
from paracount_storage.ome_zarr.manifest import digest
from paracount_storage.results.checks import read_checks
from paracount_storage.results.claims import Workspace
from paracount_storage.results.corrections import ADD, CORRECTIONS, Correction, read_corrections, with_field_names
from paracount_storage.results.folder import ResultsFolder
from paracount_storage.results.saved_tables import read_parquet

UNCORRECTED = "uncorrected_"


def learned_file(folder: ResultsFolder) -> Path:
    """What a taught model decides otherwise. It lies with the candidates, and goes when they do."""
    return Workspace(folder).path / "learned.parquet"


def kept_tables(objects: Objects) -> list[str]:
    """In the order in which they are written. The last says which fields the others hold."""
    return [UNCORRECTED + name for name in (objects.cell_table, "parasites", "fields")]


@dataclass(frozen=True)
class Edits:
    """A person's `corrections`, and those that a model `learned`."""

    corrections: Sequence[Correction]
    learned: pd.DataFrame | None

    @classmethod
    def of(cls, folder: ResultsFolder) -> "Edits":
        learned = learned_file(folder)
        return cls(read_corrections(folder.path), read_parquet(learned) if learned.exists() else None)

    def __bool__(self) -> bool:
        return bool(self.corrections) or self.learned is not None

    @property
    def learned_digest(self) -> str:
        return "" if self.learned is None else str(int(pd.util.hash_pandas_object(self.learned).sum()))

    @property
    def digest(self) -> str:
        rows = [
            (*one.key, one.x, one.y, one.kind, one.action, one.stage, one.host_x, one.host_y)
            for one in self.corrections
        ]
        return digest([rows, self.learned_digest])

    def checked(self, objects: Objects, fields: pd.DataFrame, *, strict: bool) -> "Edits":
        """Those in the fields that were counted. Unless it is `strict`, a field that the run lacks is passed over."""
        rows = fields[[fields.columns[0], "field", "status", "height_px", "width_px"]].itertuples(
            index=False, name=None
        )
        shapes = {(plate, name): shape if status == "ok" else None for plate, name, status, *shape in rows}
        corrections, renamed = [], dict[tuple[str, str], tuple[str, str]]()
        for correction in self.corrections:
            if correction.key not in shapes:
                try:
                    plate, name = renamed.get(correction.key) or with_field_names(correction, shapes).key
                except InputError:
                    if strict:
                        raise
                    continue
                renamed[correction.key], correction = (plate, name), replace(correction, plate=plate, field=name)
            if shape := shapes[correction.key]:
                check_correction(objects, correction, *shape)
                corrections.append(correction)
        return Edits(corrections, self.learned).within([key for key, shape in shapes.items() if shape])

    def within(self, keys: Collection[tuple[str, str]]) -> "Edits":
        keys, learned = set(keys), self.learned
        if learned is not None:
            learned = learned[learned["field"].isin({name for _, name in keys})]
            learned = learned.loc[[key in keys for key in zip(learned["plate"], learned["field"], strict=True)]]
        return Edits([one for one in self.corrections if one.key in keys], learned)

    @property
    def keys(self) -> set[tuple[str, str]]:
        learned = () if self.learned is None else zip(self.learned["plate"], self.learned["field"], strict=True)
        return {*(one.key for one in self.corrections), *learned}


def is_corrected(folder: ResultsFolder) -> bool:
    """Whether its tables of objects have been corrected, or are to be."""
    earlier = any(file.startswith(UNCORRECTED) for file in folder.record()["files"])
    return earlier or (folder.path / CORRECTIONS).exists() or learned_file(folder).exists()


def with_corrections(counted: Results, readout: Readout, folder: ResultsFolder, *, strict: bool) -> Results:
    objects, edits, tables = readout.objects, Edits.of(folder), Tables(counted.tables.data)
    if objects is None or not (edits or f"{UNCORRECTED}fields" in tables):
        return counted
    fields, names = tables["fields"], [objects.cell_table, "parasites"]
    usable, earlier = edits.checked(objects, fields, strict=strict), tables.get(f"{UNCORRECTED}fields", fields[:0])
    wanted, was_corrected = usable.keys, field_rows(fields, earlier) >= 0
    chosen = fields[
        was_corrected | [key in wanted for key in zip(fields[readout.specimen], fields["field"], strict=True)]
    ]
    original = {"fields": chosen}
    for name in names:
        kept = tables.get(UNCORRECTED + name, tables[name][:0])
        original[name] = spliced(rows_of(tables[name], chosen), rows_of(kept, earlier), earlier, fields)
    original["parasites"] = original["parasites"].drop(columns="confirmed", errors="ignore")
    original |= {"gallery": rows_of(tables["gallery"], chosen)} if "gallery" in tables else {}

    parts, outcomes = corrected_tables(objects, original, counted.run, usable.corrections, usable.learned)
    tables["parasites"] = tables["parasites"].assign(confirmed=False)
    for name, part in parts.items():
        tables[name] = spliced(tables[name], part, chosen, fields)
    counts = [readout.specimen, "field", *readout.counts]
    original["fields"] = spliced(chosen[counts], earlier[counts], earlier, fields)
    tables |= {name: original[name.removeprefix(UNCORRECTED)] for name in kept_tables(objects)}
    files = [*counted.run["files"], *(f"{name}.parquet" for name in kept_tables(objects))]
    record = _record(edits, usable) | dict(outcomes)
    return Results(tables, counted.run | {"corrections": record, "files": list(dict.fromkeys(files))})


def _record(edits: Edits, usable: Edits) -> dict[str, Any]:
    added = 0 if usable.learned is None else int((usable.learned["action"] == ADD).sum())
    return {
        "digest": edits.digest,
        "applied": len(usable.corrections),
        "skipped": len(edits.corrections) - len(usable.corrections),
        "fields": len({one.key for one in usable.corrections}),
        **({} if usable.learned is None else {"learned": {"added": added, "removed": len(usable.learned) - added}}),
    }


def count_stamp(run: Run, edits: Edits) -> str:
    """It changes when the automatic counts do, and a check by eye then no longer speaks for them."""
    return "c" + digest([run["settings"], edits.learned_digest])[:10]


def with_checks(results: Results, readout: Readout, folder: ResultsFolder | None) -> Results:
    run = {name: value for name, value in results.run.items() if name != "checks"}
    if folder and readout.objects and len(checks := read_checks(folder.path, readout.specimen)):
        checks = checks[checks["count"] == count_stamp(run, Edits.of(folder))]
        run |= {"checks": figures} if (figures := check_figures(readout.objects, checks, results.fields)) else {}
    return Results(results.tables, run)


def rows_of(table: pd.DataFrame, fields: pd.DataFrame) -> pd.DataFrame:
    return table[field_rows(table, fields) >= 0]


def spliced(table: pd.DataFrame, part: pd.DataFrame, replaced: pd.DataFrame, fields: pd.DataFrame) -> pd.DataFrame:
    """The table with `part` in place of its rows of the `replaced` fields, in the order of `fields`."""
    rest = table[field_rows(table, replaced) < 0]
    joined = pd.concat([rest, part[part.columns.intersection(table.columns)]], ignore_index=True)
    return joined.take(np.argsort(field_rows(joined, fields), kind="stable")).reset_index(drop=True)
