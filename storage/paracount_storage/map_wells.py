"""From the cells of a plate map to a table of wells, refusing what could be read two ways."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from paracount_storage import doses
from paracount_storage.errors import InputError
from paracount_storage.map_shapes import Entry
from paracount_storage.map_words import (
    DRUG,
    EMPTY,
    INFECTED,
    ROLES,
    SAMPLE,
    UNINFECTED,
    doubt_about,
    role_named,
    split_heading,
    standard_headings,
)
from paracount_storage.sheets import Cell
from paracount_storage.typed_tables import is_blank

MAP_COLUMNS = ("well", "role", "compound", "concentration", "unit", "exclude")
# Headings that often hold the roles, but as often something else.
_MAYBE_ROLES = ("type", "control", "controls", "content", "condition", "sample type")
_SPREADSHEET_ERRORS = ("#REF!", "#N/A", "#NAME?", "#VALUE!", "#DIV/0!")
_YES, _NO = ("yes", "y", "x", "true", "1", "exclude", "excluded"), ("no", "n", "false", "0")


def wells_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """A row per entry: `MAP_COLUMNS`, then the map's other columns as text. `plate` and `layout` may be among those."""
    reader = _Reader(entries)
    rows = [reader.row(entry) for entry in entries]
    reader.check_vehicles(rows)
    reader.settle_units(rows)
    table = pd.DataFrame(rows, columns=list(dict.fromkeys([*MAP_COLUMNS, *reader.passed_through.values()])))
    return table.astype(dict.fromkeys(table, "string") | {"concentration": float, "exclude": bool})


class _Reader:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        headings = list(dict.fromkeys(heading for entry in entries for heading in entry.cells))
        self.headings = standard_headings(headings)
        for heading in headings:
            if heading.casefold() in _MAYBE_ROLES and {INFECTED, UNINFECTED} & set(
                map(role_named, self._texts(heading))
            ):
                self.headings.setdefault("role", heading)
        names = {heading: name for name, heading in self.headings.items() if name not in ("row", "column")}
        self.passed_through = {
            heading: names.get(heading, heading) for heading in headings if names.get(heading) not in MAP_COLUMNS
        }
        in_names = (doses.split_compound(name)[1] for name in self._texts(self.headings.get("compound")))
        self.decimal_marks = doses.decimal_marks([*self._texts(self.headings.get("concentration")), *in_names])
        self.names_infected = INFECTED in map(role_named, self._texts(self.headings.get("role")))
        self.heading_unit = split_heading(self.headings.get("concentration", ""))[1]
        self.spellings: dict[str, str] = {}
        self.doses: dict[tuple[str, str], tuple[float, str | None]] = {}

    def _texts(self, heading: str | None) -> set[str]:
        return {entry.cells[heading].text for entry in self.entries if heading in entry.cells}

    def _cell(self, entry: Entry, name: str) -> Cell | None:
        cell = entry.cells.get(self.headings.get(name, ""))
        return cell if cell and cell.text else None

    def _compound_and_dose(self, entry: Entry) -> tuple[Cell | None, Cell | None]:
        """A single grid has both in one cell."""
        named, dosed = self._cell(entry, "compound"), self._cell(entry, "concentration")
        if named and (dosed is None or is_blank(dosed.text)) and not self._cell(entry, "unit"):
            name, dose = doses.split_compound(named.text)
            if dose:
                return named._replace(text=name), named._replace(text=dose)
        return named, dosed

    def row(self, entry: Entry) -> dict[str, Any]:
        named, dosed = self._compound_and_dose(entry)
        if named and named.text in _SPREADSHEET_ERRORS:
            raise InputError(f"{named.place} holds the spreadsheet error {named.text} in place of a compound")
        compound = self.spellings.setdefault(named.text.casefold(), named.text) if named else None
        role = self._role(self._cell(entry, "role"), named)
        concentration, unit = self._dose(dosed, self._cell(entry, "unit")) if dosed else (math.nan, None)
        # A grid of doses is often filled for wells that are not in use.
        if dosed and concentration > 0 and role == SAMPLE and not (compound or entry.in_grid):
            raise InputError(f"{dosed.place} gives a concentration, but its row names no compound")
        return {
            "well": entry.well,
            "role": role,
            "compound": compound,
            "concentration": concentration,
            "unit": unit,
            "exclude": _is_yes(self._cell(entry, "exclude")),
        } | {name: entry.cells[key].text or None for key, name in self.passed_through.items() if key in entry.cells}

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

    def _dose(self, cell: Cell, unit_cell: Cell | None) -> tuple[float, str | None]:
        key = cell.text, unit_cell.text if unit_cell else ""
        if key not in self.doses:
            value = doses.concentration(cell.text, f"{cell.place}: the concentration", self.decimal_marks)
            own, beside = doses.unit_named(doses.split_dose(cell.text)[1]), doses.unit_named(key[1])
            if own and beside and own != beside:
                raise InputError(f"{cell.place} is in {own}, but its unit is given as {beside}")
            self.doses[key] = value, (own or beside or doses.unit_named(self.heading_unit)) if value > 0 else None
        return self.doses[key]

    def check_vehicles(self, rows: list[dict[str, Any]]) -> None:
        """`DMSO 5%` beside `DMSO 0.5%` tests the solvent, and would lower the controls' mean."""
        strengths: dict[float, Cell] = {}
        for entry, row in zip(self.entries, rows, strict=True):
            implied = row["role"] == INFECTED and not self._cell(entry, "role")
            if implied and row["unit"] == "%" and (cell := self._cell(entry, "compound")):
                strengths.setdefault(row["concentration"], cell)
        if len(strengths) > 1:
            first, second, *_ = strengths.values()
            raise InputError(
                f"{first.place} and {second.place} hold the vehicle at different strengths. "
                f"Give the role '{INFECTED}' to the wells that the compounds are to be compared with"
            )

    def settle_units(self, rows: list[dict[str, Any]]) -> None:
        """A dose with no unit takes the map's only unit. A compound's doses must all be comparable."""
        dosed = [
            (row, cell)
            for entry, row in zip(self.entries, rows, strict=True)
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


def _is_yes(cell: Cell | None) -> bool:
    if cell is None or is_blank(cell.text) or cell.text.casefold() in _NO:
        return False
    if cell.text.casefold() not in _YES:
        raise InputError(f"{cell.place} is {cell.text!r}. To exclude a well write yes; otherwise leave it empty")
    return True
