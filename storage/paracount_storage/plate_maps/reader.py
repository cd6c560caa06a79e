"""Plate maps: what each well holds, and which plates a map is for. docs/plate-maps.md describes the files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from paracount_storage.errors import InputError
from paracount_storage.phrases import some
from paracount_storage.plate_maps.columns import check_user_meanings, meanings_by_heading, option
from paracount_storage.plate_maps.dispensers import fullest_report, transfers
from paracount_storage.plate_maps.doses import comparable
from paracount_storage.plate_maps.rows import wells_table
from paracount_storage.plate_maps.shapes import (
    MOST_WELLS,
    Entry,
    check_wells,
    header_of,
    holds_a_map,
    is_dispensers,
    read_entries,
    texts_by_heading,
)
from paracount_storage.plate_maps.words import (
    IGNORE,
    INFECTED,
    SAMPLE,
    UserMeanings,
    names_an_organism,
    standard_headings,
)
from paracount_storage.sheets import WORKBOOK_SUFFIXES, Cell, Sheet, read_sheets

_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
# How dispensers number the plates that they were given no name for, and how people do.
_PLATE_NUMBER = re.compile(r"(?:p|plate|dest(?:ination)?(?: ?plate)?)?[ _\[-]*0*([0-9]{1,3})\]?", re.IGNORECASE)


@dataclass(frozen=True)
class PlateMap:
    """`layouts` has a table of wells by the name of its plate, or under None if it names no plate.

    `shared` says that the tables are one map, which serves every plate unless it bears the name of one.
    `meanings` says, by heading, what each column was read as.
    """

    name: str
    layouts: Mapping[str | None, pd.DataFrame]
    shared: bool = False
    meanings: Mapping[str, str] = field(default_factory=dict)
    dispensed: bool = False

    def laid_over(
        self, imaged: Iterable[tuple[str, str | None]], physical: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """A row per plate and well, given the plates and wells that have images.

        A plate of the map that has no images keeps its rows, so that it can be reported as missing. `physical`
        gives the plate that each time point is of, whose map it takes unless it has its own.
        """
        wells = dict.fromkeys(imaged)
        plates = list(dict.fromkeys(plate for plate, _ in wells))
        if not any(well for _, well in wells):
            raise InputError(f"{self.name} cannot be used: no image's name or metadata gives its well")
        names = {name.casefold(): name for name in self.layouts if name}
        chosen = {plate: _name_in_map(plate, (physical or {}).get(plate, plate), names) for plate in plates}
        if self.dispensed and not any(chosen.values()):
            chosen = _by_number(plates, names.values(), physical or {})
        if self.shared and not any(chosen.values()):
            chosen, names = dict.fromkeys(plates, next(iter(self.layouts))), {}
        chosen |= {name: name for name in names.values() if name not in chosen.values()}
        parts = {plate: self.layouts[name] for plate, name in chosen.items() if name in self.layouts}
        table = pd.concat(parts, names=["plate", None]).reset_index("plate").reset_index(drop=True)
        if not wells.keys() & set(zip(table["plate"], table["well"], strict=True)):
            kind, mapped, found = (
                ("plates", list(names.values()), plates)
                if names and not any(chosen[plate] for plate in plates)
                else ("wells", table["well"].tolist(), [well for _, well in wells if well])
            )
            raise InputError(f"{self.name} is for {kind} {some(mapped)}, but the images are of {kind} {some(found)}")
        self._check_conditions(table)
        return comparable(table.astype({"plate": "string"}))

    def _check_conditions(self, table: pd.DataFrame) -> None:
        """One strain's controls cannot stand for another's."""
        kept = table[~table["exclude"]]
        for heading in (name for name in table if names_an_organism(name) and self.meanings.get(name) != IGNORE):
            for plate, wells in kept.groupby("plate"):
                controls, samples = (wells[heading][wells["role"] == role].dropna() for role in (INFECTED, SAMPLE))
                unmatched = samples[~samples.str.casefold().isin(controls.str.casefold())]
                if len(unmatched) and 0 < len(controls) == (wells["role"] == INFECTED).sum():
                    raise InputError(
                        f"{self.name} gives plate {plate} more than one {heading} ({some([*controls, *samples])}), "
                        f"but no {INFECTED} for {some(unmatched)}. Mark its controls, leave {heading} empty for "
                        f"controls that serve all, or add {option(heading, IGNORE)}"
                    )


def _plate_number(name: str) -> str | None:
    match = _PLATE_NUMBER.fullmatch(name.rpartition("/")[2])
    return match[1] if match else None


def _by_number(plates: Sequence[str], names: Iterable[str], physical: Mapping[str, str]) -> dict[str, str | None]:
    """A dispenser's plate `2` is the images' `P2`."""
    numbered = {number: name for name in names if (number := _plate_number(name))}
    return {plate: numbered.get(_plate_number(physical.get(plate, plate)) or "") for plate in plates}


def _name_in_map(plate: str, physical: str, names: Mapping[str, str]) -> str | None:
    """A plate that is named by its path, such as week1/P1, also answers to each folder of it, the last first."""
    folded, folded_physical = plate.casefold(), physical.casefold()
    parts = folded, folded_physical, folded.rpartition("/")[2], *reversed(folded_physical.split("/"))
    return next((names[part] for part in parts if part in names), None)


@dataclass
class _ReadingState:
    """What the user states of the columns, and what the files of one map have shown so far."""

    user_meanings: UserMeanings
    headings: dict[str, None] = field(default_factory=dict)
    meanings: dict[str, str] = field(default_factory=dict)
    wells_left: int = MOST_WELLS
    dispensed: bool = False


def read_plate_map(file: str | os.PathLike[str], user_meanings: UserMeanings | None = None) -> PlateMap:
    path, state = Path(file), _ReadingState(user_meanings or {})
    by_sheet = _entries_by_sheet(path, state)
    barcodes = [entry for entries in by_sheet.values() for entry in entries if not entry.well]
    by_sheet = {sheet: entries for sheet, entries in by_sheet.items() if entries[0].well}
    if barcodes:
        layouts, shared = _by_barcode(path, barcodes, _layouts(by_sheet, "layout", state), state), False
        check_wells(path.name, sum(map(len, layouts.values())))
        check_user_meanings(state.user_meanings, state.headings, path.name)
    else:
        check_user_meanings(state.user_meanings, state.headings, path.name)
        layouts = _layouts(by_sheet, "plate", state)
        first, *others = layouts.values()
        named_by_sheet = list(layouts) == [sheet.name for sheet in by_sheet]
        unnamed = state.dispensed and not others and _plate_number(next(iter(layouts)) or "") == "1"
        shared = unnamed or (named_by_sheet and all(first.equals(other) for other in others))
    meanings = state.meanings | meanings_by_heading(state.headings, state.user_meanings)
    return PlateMap(path.name, layouts, shared, meanings, state.dispensed)


def _entries_by_sheet(path: Path, state: _ReadingState) -> dict[Sheet, list[Entry]]:
    user_meanings, by_sheet = state.user_meanings, {}
    sheets = read_sheets(path, lambda sheet: holds_a_map(sheet, user_meanings))
    reports = fullest_report([sheet for sheet in sheets if is_dispensers(header_of(sheet, user_meanings))])
    state.dispensed |= bool(reports)
    for sheet in reports or sheets:
        if entries := read_entries(sheet, user_meanings, state.wells_left):
            state.wells_left -= len(entries)
            header = header_of(sheet, user_meanings)
            state.headings |= dict.fromkeys([*header, *texts_by_heading(entries)])
            places = standard_headings(header, user_meanings)
            for name in ["well"] if "well" in places else [name for name in ("row", "column") if name in places]:
                state.meanings[places[name]] = name
            by_sheet[sheet] = transfers(entries, user_meanings) if reports else entries
    if not by_sheet:
        raise InputError(
            f"{path.name} lists no wells. A plate map is a table with a column 'well' and others such as "
            "'compound', or grids with 1, 2, 3... along the top and A, B, C... down the side, with none left out. "
            f"If the wells are under another heading, add {option('HEADING', 'well')}"
        )
    headings = [{heading for entry in entries for heading in entry.cells} for entries in by_sheet.values()]
    every = set().union(*headings)
    if all(entries[0].in_grid for entries in by_sheet.values()) and len(every) == sum(map(len, headings)) > 1:
        standard = standard_headings(every, user_meanings)
        if len(by_sheet) > 1 and "compound" in standard and len(standard) > 1:
            return {next(iter(by_sheet)): _stacked(by_sheet.values())}
    return by_sheet


def _stacked(sheets: Iterable[list[Entry]]) -> list[Entry]:
    """Sheets that each give other things, such as compounds on one and doses on the next, describe one plate."""
    wells: dict[str | None, Entry] = {}
    for entry in (entry for entries in sheets for entry in entries):
        wells.setdefault(entry.well, Entry(entry.well, in_grid=True)).cells.update(entry.cells)
    return list(wells.values())


def _layouts(by_sheet: Mapping[Sheet, list[Entry]], key: str, state: _ReadingState) -> dict[str | None, pd.DataFrame]:
    """Tables of wells by their value in the column `key` or, where there is none, by their sheet's name."""
    layouts: dict[str | None, pd.DataFrame] = {}
    for sheet, entries in by_sheet.items():
        table, meanings = wells_table(entries, state.user_meanings, sheet.file)
        state.meanings |= meanings
        names = table[key] if key in table and table[key].notna().any() else None
        if names is not None and names.isna().any():
            raise InputError(f"{_place(entries[names.isna().idxmax()], key)} names no {key}, though other wells do")
        table = table.drop(columns=[key, "plate"], errors="ignore")
        for _, wells in [(None, table)] if names is None else table.groupby(names.str.casefold(), sort=False):
            name = sheet.name if names is None else names[wells.index[0]]
            if name in layouts:
                raise InputError(f"{sheet.file} describes {key} {name} on two sheets")
            layouts[name] = _each_well_once(wells, entries)
    return layouts


def _place(entry: Entry, name: str) -> str:
    cell = entry.cells.get(standard_headings(entry.cells).get(name, "")) or next(iter(entry.cells.values()))
    return cell.place


def _each_well_once(wells: pd.DataFrame, entries: Sequence[Entry]) -> pd.DataFrame:
    wells = wells.drop_duplicates()
    if (repeated := wells["well"].duplicated()).any():
        well = wells["well"][repeated].iloc[0]
        first, second = (_place(entries[number], "compound") for number in wells.index[wells["well"] == well][:2])
        raise InputError(
            f"{first} and {second} say different things of well {well}. For two plates, add a column 'plate'. "
            "For two compounds in a well, add the columns 'compound 2' and 'concentration 2'"
        )
    return wells.sort_values("well", key=lambda names: names.str.rjust(4), ignore_index=True)


def _by_barcode(
    path: Path, barcodes: Sequence[Entry], inside: Mapping[str | None, pd.DataFrame], state: _ReadingState
) -> dict[str | None, pd.DataFrame]:
    layouts = {name.casefold(): wells for name, wells in inside.items() if name}
    chosen: dict[str, tuple[Cell, Cell]] = {}
    for entry in barcodes:
        headings = standard_headings(entry.cells, state.user_meanings)
        plate, layout = entry.cells[headings["plate"]], entry.cells[headings["layout"]]
        if not (plate.text and layout.text):
            raise InputError(f"{(layout if plate.text else plate).place} is empty: each row needs a plate and its map")
        if chosen.setdefault(plate.text.casefold(), (plate, layout))[1].text.casefold() != layout.text.casefold():
            raise InputError(f"{layout.place} gives plate {plate.text} a second map")
        if layout.text.casefold() not in layouts:
            layouts[layout.text.casefold()] = _layout_beside(path, layout, state)
    return {plate.text: layouts[layout.text.casefold()] for plate, layout in chosen.values()}


def _layout_beside(path: Path, layout: Cell, state: _ReadingState) -> pd.DataFrame:
    """The map in the file of that name, in the barcode list's folder or else in a folder within it."""
    for pattern in ("*", "*/*"):
        files = [
            file
            for file in sorted(path.parent.glob(pattern))
            if file.suffix.lower() in _SUFFIXES
            and layout.text.casefold() in (file.stem.casefold(), file.name.casefold())
        ]
        if len(files) > 1:
            raise InputError(f"{layout.place} names {layout.text}, which could be {' or '.join(map(str, files))}")
        if files:
            by_sheet = _entries_by_sheet(files[0], state)
            found = _layouts(by_sheet, "layout", state) if all(entries[0].well for entries in by_sheet.values()) else {}
            if len(found) != 1:
                raise InputError(f"{layout.place} names {files[0].name}, which must hold the wells of just one map")
            return next(iter(found.values()))
    raise InputError(f"{layout.place} names the map {layout.text}, but no sheet or file beside it has that name")
