"""The tables of cells and parasites, as a person's corrections change them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from paracount.reporting.notices import Run, Tables
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.results.corrections import PARASITE, REMOVE, Correction

# A field in which nothing was measured has no scale.
_USUAL_PIXEL_UM = 0.2


class Objects(ABC):
    """What is particular to one readout's cells and parasites."""

    # The table of cells, the column that numbers them in both tables, and their kind in corrections.csv.
    cell_table: str
    cell_number: str
    cell_kind: str
    # The columns of fields.csv that count the cells, and the infected ones.
    cell_counts: tuple[str, str]
    stages: tuple[str, ...] = ()
    # A correction this near to a cell's point is about that cell.
    same_cell_um: float
    # The values of what a person adds.
    new_cell: ClassVar[Mapping[str, Any]]
    new_parasite: ClassVar[Mapping[str, Any]] = {}

    @abstractmethod
    def same_parasite_um(self, stage: str) -> float:
        """A correction this near to a parasite of this stage is about it."""

    @abstractmethod
    def reach_um(self, cells: pd.DataFrame) -> Array:
        """How far from each cell's point an added parasite can lie and be its own."""

    def shows_a_cell(self, stage: str) -> bool:
        """Whether a parasite of this stage lies in a cell even where none was found."""
        return False

    @abstractmethod
    def infected(self, cells: pd.DataFrame, parasites: pd.DataFrame, run: Run) -> Array:
        """Of one field or several, which cells count as infected."""

    @abstractmethod
    def recounted(self, tables: Tables, run: Run) -> dict[str, pd.DataFrame]:
        """The tables that follow from the cells, whose `parasites` are up to date, and the parasites."""

    def loads(self, cells: pd.DataFrame, parasites: pd.DataFrame) -> Array:
        keys = [cells.columns[0], "field", self.cell_number]
        held = parasites.dropna(subset=self.cell_number).astype({self.cell_number: "int64"})
        rows = pd.MultiIndex.from_frame(cells[keys]).get_indexer(pd.MultiIndex.from_frame(held[keys]))
        return np.bincount(rows[rows >= 0], minlength=len(cells))


def field_rows(table: pd.DataFrame, fields: pd.DataFrame) -> Array:
    """The row of `fields` that each row of the table belongs to, or -1."""
    keys = [fields.columns[0], "field"]
    return np.asarray(pd.MultiIndex.from_frame(fields[keys]).get_indexer(pd.MultiIndex.from_frame(table[keys])))


def field_sums(table: pd.DataFrame, fields: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Per field, the sum of each of the values, which go with the table's rows."""
    rows = field_rows(table, fields)
    sums = {name: np.bincount(rows, np.broadcast_to(part, len(rows)), len(fields)) for name, part in values.items()}
    return pd.DataFrame(sums, fields.index).astype("Int64")


class _Rows:
    """A table with room for what is added. What is removed stays, so that a repeated correction finds it again."""

    def __init__(self, table: pd.DataFrame, number: str, fields: pd.DataFrame, room: int) -> None:
        self.table, self.number, self.size, self._fields = table, number, len(table), fields
        self.points, self.numbers = (
            self.padded(table[["x", "y"]].to_numpy(float), room),
            self.padded(table[number], room),
        )
        self.field = self.padded(field_rows(table, fields), room)
        self.present = np.arange(len(table) + room) < len(table)
        self.in_field: dict[int, Array] = pd.Series(self.field[: len(table)]).groupby(self.field[: len(table)]).indices

    @staticmethod
    def padded(values: Any, room: int) -> Array:
        values = np.asarray(values)
        return np.concatenate([values, np.zeros((room, *values.shape[1:]), values.dtype)])

    def rows(self, field: int) -> Array:
        return self.in_field.get(field, np.empty(0, int))

    def nearest(self, rows: Array, point: Array, within_px: Array | float) -> int | None:
        distances = np.hypot(*(self.points[rows] - point).T)
        near = np.flatnonzero(distances <= within_px)
        return int(rows[near[distances[near].argmin()]]) if len(near) else None

    def add(self, field: int, point: Array) -> int:
        row, rows = self.size, self.rows(field)
        self.points[row], self.numbers[row], self.field[row] = point, self.numbers[rows].max(initial=0) + 1, field
        self.in_field[field], self.size, self.present[row] = np.append(rows, row), row + 1, True
        return row

    def result(self, new_values: Mapping[str, Any], **columns: Any) -> pd.DataFrame:
        new, keys = slice(len(self.table), self.size), self._fields.columns[:3].intersection(self.table.columns)
        added = self._fields[keys].take(self.field[new]).assign(**new_values)
        added = added.assign(x=self.points[new, 0], y=self.points[new, 1], **{self.number: self.numbers[new]})
        table = pd.concat([self.table, added] if len(added) else [self.table], ignore_index=True)
        table = table.assign(**{name: values[: self.size] for name, values in columns.items()})
        rows = np.flatnonzero(self.present)
        return table.take(rows[np.argsort(self.field[rows], kind="stable")]).astype(self.table.dtypes)


@dataclass
class _Editor:
    """Carries out corrections in their order, so the last word on an object holds."""

    objects: Objects
    fields: pd.DataFrame
    tables: Tables
    room: int

    def __post_init__(self) -> None:
        objects, cells, parasites = self.objects, self.tables[self.objects.cell_table], self.tables["parasites"]
        self.cells = _Rows(cells, objects.cell_number, self.fields, self.room)
        self.parasites = _Rows(parasites, "parasite", self.fields, self.room)
        new_cells = pd.DataFrame(dict(objects.new_cell), range(self.room))
        self.reaches_um = np.concatenate([objects.reach_um(cells), objects.reach_um(new_cells)])
        self.hosts = _Rows.padded(parasites[objects.cell_number].to_numpy(np.int64, na_value=0), self.room)
        stages = parasites["stage"].tolist() if objects.stages else [""] * len(parasites)
        self.stages = np.array(stages + [""] * self.room, object)
        self.same_um = np.array([objects.same_parasite_um(stage) for stage in self.stages])
        self.scores = np.concatenate([parasites["score"], np.full(self.room, np.nan)])
        self.confirmed = np.zeros(len(self.hosts), bool)
        self.pixels_um = self.fields["pixel_um"].to_numpy(float, na_value=_USUAL_PIXEL_UM)

    def correct_parasite(self, field: int, correction: Correction, score: float | None) -> str:
        """With a `score` it is the model's decision, and otherwise a person's. Returns what it did."""
        point, rows, pixel_um = (
            np.array([correction.x, correction.y]),
            self.parasites.rows(field),
            self.pixels_um[field],
        )
        row = self.parasites.nearest(rows, point, self.same_um[rows] / pixel_um)
        was_counted = row is not None and self.parasites.present[row]
        if correction.action == REMOVE:
            if row is not None:
                self.parasites.present[row] = False
            return "removed" if was_counted else "rejected"
        if is_new := row is None:
            row = self.parasites.add(field, point)
            self.stages[row], self.scores[row] = next(iter(self.objects.stages), ""), np.nan if score is None else score
        assert row is not None
        self.parasites.present[row], self.confirmed[row] = True, score is None
        self.stages[row] = correction.stage or self.stages[row]
        self.same_um[row] = max(self.same_um[row], self.objects.same_parasite_um(self.stages[row]))
        if correction.host_x is not None:
            host_point = np.array([correction.host_x, correction.host_y])
            self.hosts[row] = self._cell_at(field, host_point, self.objects.same_cell_um)
        elif is_new:
            self.hosts[row] = self._cell_at(field, point)
        if not self.hosts[row] and self.objects.shows_a_cell(self.stages[row]):
            self.hosts[row] = self._cell_at(field, point) or self.cells.numbers[self.cells.add(field, point)]
        return "confirmed" if was_counted else "added"

    def _cell_at(self, field: int, point: Array, within_um: float | None = None) -> int:
        """Its number, or 0."""
        rows = self.cells.rows(field)
        rows = rows[self.cells.present[rows]]
        row = self.cells.nearest(rows, point, (within_um or self.reaches_um[rows]) / self.pixels_um[field])
        return 0 if row is None else int(self.cells.numbers[row])

    def correct_cell(self, field: int, correction: Correction) -> str:
        point, within_px = np.array([correction.x, correction.y]), self.objects.same_cell_um / self.pixels_um[field]
        row, parasites = self.cells.nearest(self.cells.rows(field), point, within_px), self.parasites.rows(field)
        if (row is not None and self.cells.present[row]) == (wanted := correction.action != REMOVE):
            return "confirmed" if wanted else "rejected"
        row = self.cells.add(field, point) if row is None else row
        self.cells.present[row], number = wanted, self.cells.numbers[row]
        # A cell's parasites go to its neighbours if they are in reach, and a new cell takes the free ones in its own.
        parasites = parasites[self.hosts[parasites] == (0 if wanted else number)]
        if wanted:  # Each search reads every cell, and a slide has thousands of free parasites.
            distances = np.hypot(*(self.parasites.points[parasites] - self.cells.points[row]).T)
            parasites = parasites[distances <= self.reaches_um[row] / self.pixels_um[field]]
        for parasite in parasites:
            host = self._cell_at(field, self.parasites.points[parasite])
            self.hosts[parasite] = host if host == number or not wanted else 0
        return "added" if wanted else "removed"

    def result(self) -> dict[str, pd.DataFrame]:
        objects = self.objects
        columns = {objects.cell_number: pd.arrays.IntegerArray(self.hosts, self.hosts == 0), "score": self.scores}
        columns |= {"stage": self.stages} if objects.stages else {}
        parasites = self.parasites.result(objects.new_parasite, confirmed=self.confirmed, **columns)
        cells = self.cells.result({**objects.new_cell, "parasites": 0})
        return {objects.cell_table: cells.assign(parasites=objects.loads(cells, parasites)), "parasites": parasites}


def corrected_tables(
    objects: Objects, tables: Tables, run: Run, corrections: Sequence[Correction], learned: pd.DataFrame | None = None
) -> tuple[dict[str, pd.DataFrame], Counter[str]]:
    """New tables for the fields of `tables`, and how many of the corrections did what.

    `learned` holds a model's corrections of parasites, each with its `score`. A person's come after them.
    """
    fields, by_model = tables["fields"], [] if learned is None else list(learned.itertuples(index=False))
    numbers = {key: number for number, key in enumerate(zip(fields.iloc[:, 0], fields["field"], strict=True))}
    editor, outcomes = _Editor(objects, fields, tables, len(corrections) + len(by_model)), Counter[str]()
    for key, rows in groupby(by_model, lambda row: (row.plate, row.field)):
        for row in rows:
            host = (None, None) if np.isnan(row.host_x) else (row.host_x, row.host_y)
            correction = Correction(*key, row.x, row.y, PARASITE, row.action, row.stage, *host)
            editor.correct_parasite(numbers[key], correction, row.score)
    for correction in corrections:
        if correction.kind == PARASITE:
            outcomes[editor.correct_parasite(numbers[correction.key], correction, None)] += 1
        else:
            outcomes[editor.correct_cell(numbers[correction.key], correction)] += 1
    edited = {**tables, **editor.result()}
    return edited | objects.recounted(edited, run), outcomes


def check_correction(objects: Objects, correction: Correction, height_px: int, width_px: int) -> None:
    if correction.kind not in (PARASITE, objects.cell_kind):
        raise InputError(f"{correction.place}: these results have no {correction.kind}. Write {objects.cell_kind}")
    if correction.stage and correction.stage not in objects.stages:
        stages = f"The stages are {', '.join(objects.stages)}" if objects.stages else "These parasites have no stages"
        raise InputError(f"{correction.place}: {correction.stage!r} is no stage. {stages}")
    if not (-1 <= correction.x <= width_px and -1 <= correction.y <= height_px):
        raise InputError(
            f"{correction.place}: x {correction.x:g}, y {correction.y:g} lies outside field {correction.field}, "
            f"which is {width_px} x {height_px} pixels"
        )
