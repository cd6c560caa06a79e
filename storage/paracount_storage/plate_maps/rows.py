"""From the cells of a plate map to a table of wells, refusing what could be read two ways."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import pandas as pd

from paracount_storage.errors import InputError
from paracount_storage.phrases import some
from paracount_storage.plate_maps import doses
from paracount_storage.plate_maps.columns import MAP_COLUMNS, chosen_headings, missing_doses, option
from paracount_storage.plate_maps.mixtures import one_row_each
from paracount_storage.plate_maps.shapes import Entry, texts_by_heading
from paracount_storage.plate_maps.words import (
    DRUG,
    EMPTY,
    INFECTED,
    ROLES,
    SAMPLE,
    UNINFECTED,
    UserMeanings,
    doubt_about,
    role_named,
    split_heading,
    unit_in_heading,
)
from paracount_storage.sheets import Cell
from paracount_storage.typed_tables import is_blank

_SPREADSHEET_ERRORS = ("#REF!", "#N/A", "#NAME?", "#VALUE!", "#DIV/0!")
_YES, _NO = ("yes", "y", "x", "true", "1", "exclude", "excluded"), ("no", "n", "false", "0")


def wells_table(
    entries: Sequence[Entry], user_meanings: UserMeanings, file: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The wells, each under the number of its entry, and the meaning of each heading that was read.

    The table has `MAP_COLUMNS`, then the map's other columns as text. `plate` and `layout` may be among those.
    """
    reader = _Reader(entries, user_meanings)
    table = reader.table()
    if heading := missing_doses(table, user_meanings, file):
        reader = _Reader(entries, {**user_meanings, heading: "concentration"})
        table = reader.table()
    return table, {heading: name for name, heading in reader.headings.items() if name not in ("row", "column")}


class _Reader:
    def __init__(self, entries: Sequence[Entry], user_meanings: UserMeanings) -> None:
        self.entries, self.texts = entries, texts_by_heading(entries)
        self.headings = chosen_headings(self.texts, user_meanings)
        names = {heading: name for name, heading in self.headings.items() if name in (*MAP_COLUMNS, "plate", "layout")}
        # A column that lost its meaning to another must not take that one's place in the table.
        self.passed_through = {
            heading: names.get(heading, f"map_{heading}" if heading in (*MAP_COLUMNS, "plate") else heading)
            for heading in self.texts
            if names.get(heading) not in MAP_COLUMNS
        }
        self.partners = [suffix for suffix in (" 2", " 3") if f"compound{suffix}" in self.headings]
        in_names = (doses.split_compound(name)[1] for name in self._texts("compound"))
        typed = (text for suffix in ("", *self.partners) for text in self._texts(f"concentration{suffix}"))
        self.decimal_marks = doses.decimal_marks([*typed, *in_names])
        self.names_infected = INFECTED in map(role_named, self._texts("role"))
        self.spellings: dict[str, str] = {}
        self.doses: dict[tuple[str, str, str], tuple[float, str | None]] = {}

    def table(self) -> pd.DataFrame:
        """A dispenser's transfers to one well make one row."""
        keys = [number if entry.group is None else entry.group for number, entry in enumerate(self.entries)]
        groups = [list(numbers) for _, numbers in groupby(range(len(keys)), keys.__getitem__)]
        rows = one_row_each([[row for number in group for row in self._rows(self.entries[number])] for group in groups])
        entries = [self.entries[group[0]] for group in groups]
        self._check_vehicles(entries, rows)
        self._settle_units(entries, rows)
        columns = list(dict.fromkeys([*MAP_COLUMNS, *self.passed_through.values()]))
        table = pd.DataFrame(rows, [group[0] for group in groups], columns)
        return table.astype(dict.fromkeys(table, "string") | {"concentration": float, "exclude": bool})

    def _texts(self, name: str) -> set[str]:
        return self.texts.get(self.headings.get(name, ""), set())

    def _cell(self, entry: Entry, name: str) -> Cell | None:
        cell = entry.cells.get(self.headings.get(name, ""))
        return cell if cell and cell.text else None

    def _compound_and_dose(self, entry: Entry, suffix: str) -> tuple[Cell | None, Cell | None]:
        """A single grid has both in one cell."""
        named, dosed = self._cell(entry, f"compound{suffix}"), self._cell(entry, f"concentration{suffix}")
        if named and self.partners and (is_blank(named.text) or named.text.casefold() in ("none", "no", "0")):
            named = None
        if named and (dosed is None or is_blank(dosed.text)) and not self._cell(entry, f"unit{suffix}"):
            name, dose = doses.split_compound(named.text)
            if dose:
                return named._replace(text=name), named._replace(text=dose)
        return named, dosed

    def _rows(self, entry: Entry) -> list[dict[str, Any]]:
        """One for each compound in the well."""
        return [self._row(entry, suffix) for suffix in ("", *self.partners)]

    def _row(self, entry: Entry, suffix: str) -> dict[str, Any]:
        named, dosed = self._compound_and_dose(entry, suffix)
        if named and named.text in _SPREADSHEET_ERRORS:
            raise InputError(f"{named.place} holds the spreadsheet error {named.text} in place of a compound")
        compound = self.spellings.setdefault(named.text.casefold(), named.text) if named else None
        role = self._role(self._cell(entry, "role"), named)
        concentration, unit = self._dose(dosed, *self._units(entry, suffix)) if dosed else (math.nan, None)
        if entry.group is not None and unit == "M":  # An Echo gives 3 uM as 3e-06 M.
            concentration, unit = doses.in_usual_unit(concentration, unit)
        # A grid of doses is often filled for wells that are not in use.
        if dosed and concentration > 0 and role == SAMPLE and not (compound or entry.in_grid):
            others = "compound" not in self.headings and some(self.passed_through)
            advice = f". If one of {others} does, add {option('HEADING', 'compound')}" if others else ""
            raise InputError(f"{dosed.place} gives a concentration, but its row names no compound{advice}")
        return {
            "well": entry.well,
            "role": role,
            "compound": compound,
            "concentration": concentration,
            "unit": unit,
            "exclude": entry.missed or _is_yes(self._cell(entry, "exclude")),
        } | {name: entry.cells[key].text or None for key, name in self.passed_through.items() if key in entry.cells}

    def _units(self, entry: Entry, suffix: str) -> tuple[str, str]:
        """The unit beside a dose and the one in its heading. A partner with neither has the first compound's."""
        beside, heading = self._cell(entry, f"unit{suffix}"), self.headings.get(f"concentration{suffix}", "")
        units = beside.text if beside else "", _heading_unit(heading)
        return self._units(entry, "") if suffix and not any(units) else units

    def _role(self, cell: Cell | None, named: Cell | None) -> str:
        if cell and not is_blank(cell.text):
            if role := role_named(cell.text):
                return role
            signed = cell.text.casefold().startswith(("pos", "neg"))
            reason = "which laboratories use for opposite things" if signed else "which is not a role"
            raise InputError(f"{cell.place} is {cell.text!r}, {reason}. Write one of: {', '.join(ROLES)}")
        # A map with no roles names its controls in place of a compound.
        if named is None:
            return SAMPLE
        implied = role_named(named.text)
        if implied in (UNINFECTED, EMPTY) or (implied == INFECTED and not self.names_infected):
            return implied
        if not implied and (doubt := doubt_about(named.text)):
            raise InputError(f"{named.place} is {named.text!r}, {doubt}. Give the well a role: {', '.join(ROLES)}")
        return DRUG if implied == DRUG and "control" in named.text.casefold() else SAMPLE

    def _dose(self, cell: Cell, unit_beside: str, heading_unit: str) -> tuple[float, str | None]:
        key = cell.text, unit_beside, heading_unit
        if key not in self.doses:
            value = doses.concentration(cell.text, f"{cell.place}: the concentration", self.decimal_marks)
            in_cell, beside = doses.unit_named(doses.split_dose(cell.text)[1]), doses.unit_named(unit_beside)
            if in_cell and beside and in_cell != beside:
                raise InputError(f"{cell.place} is in {in_cell}, but its unit is given as {beside}")
            self.doses[key] = value, (in_cell or beside or doses.unit_named(heading_unit)) if value > 0 else None
        return self.doses[key]

    def _check_vehicles(self, entries: list[Entry], rows: list[dict[str, Any]]) -> None:
        """`DMSO 5%` beside `DMSO 0.5%` tests the solvent, and would lower the controls' mean."""
        strengths: dict[float, Cell] = {}
        for entry, row in zip(entries, rows, strict=True):
            implied = row["role"] == INFECTED and not self._cell(entry, "role")
            if implied and row["unit"] == "%" and (cell := self._cell(entry, "compound")):
                strengths.setdefault(row["concentration"], cell)
        if len(strengths) > 1:
            first, second, *_ = strengths.values()
            raise InputError(
                f"{first.place} and {second.place} hold the vehicle at different strengths. "
                f"Give the role '{INFECTED}' to the wells that the compounds are to be compared with"
            )

    def _settle_units(self, entries: list[Entry], rows: list[dict[str, Any]]) -> None:
        """A dose with no unit takes the map's only unit. A compound's doses must all be comparable."""
        dosed = [
            (row, cell)
            for entry, row in zip(entries, rows, strict=True)
            if row["role"] in (SAMPLE, DRUG) and row["concentration"] != 0
            if (cell := self._cell(entry, "concentration") or self._cell(entry, "compound"))
        ]
        units = sorted({row["unit"] for row, _ in dosed} - {None})
        first_seen: dict[str, tuple[str | None, Cell]] = {}
        for row, cell in dosed:
            if row["concentration"] > 0 and not row["unit"] and units:
                if len(units) > 1:
                    raise InputError(f"{cell.place} has no unit, and the map uses {' and '.join(units)}")
                row["unit"] = units[0]
            if row["compound"] and row["role"] == SAMPLE:
                kind = doses.unit_kind(row["unit"] or "") if row["concentration"] > 0 else None
                earlier_kind, earlier = first_seen.setdefault(row["compound"], (kind, cell))
                if kind != earlier_kind:
                    unlike = f"units that do not convert ({earlier_kind} and {kind})"
                    cause = "a concentration in only one" if None in (kind, earlier_kind) else unlike
                    raise InputError(f"{earlier.place} and {cell.place} are both of {row['compound']}, with {cause}")


@lru_cache(maxsize=64)
def _heading_unit(heading: str) -> str:
    return unit_in_heading(heading) or split_heading(heading)[1]


def _is_yes(cell: Cell | None) -> bool:
    if cell is None or is_blank(cell.text) or cell.text.casefold() in _NO:
        return False
    if cell.text.casefold() not in _YES:
        raise InputError(f"{cell.place} is {cell.text!r}. To exclude a well write yes; otherwise leave it empty")
    return True
