"""The reports of Echo and Tecan D300 dispensers, which have a row for each transfer rather than for each well."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from paracount_storage.errors import InputError
from paracount_storage.plate_maps import doses
from paracount_storage.plate_maps.columns import chosen_headings, numbers_in
from paracount_storage.plate_maps.shapes import Entry, texts_by_heading
from paracount_storage.plate_maps.words import INFECTED, UserMeanings, heading_key, role_named, standard_headings
from paracount_storage.sheets import Cell, Sheet
from paracount_storage.typed_tables import is_blank

# The D300's sheet Tabular has such a column for each fluid.
_FLUID_COLUMN = re.compile(r"Conc\.? ?\((?P<unit>[^)]+)\) (?P<fluid>.+)", re.IGNORECASE)
_NORMALISATION = re.compile(r"normali[sz]ation$|back-?fill", re.IGNORECASE)
_VEHICLE = "vehicle"


def fullest_report(sheets: Sequence[Sheet]) -> list[Sheet]:
    """A D300 workbook tells the same on several sheets, most fully on one."""
    reports = {heading_key(sheet.name or ""): sheet for sheet in sheets}
    return next(([reports[name]] for name in ("tabulardetail", "tabular") if name in reports), list(sheets))


def transfers(entries: list[Entry], user_meanings: UserMeanings) -> list[Entry]:
    """An entry for each fluid that reached a well. A well that missed its compound is excluded."""
    entries = [part for entry in entries for part in _by_fluid(entry)]
    texts = texts_by_heading(entries)
    headings = chosen_headings(texts, user_meanings)
    compound, dose = headings.get("compound", ""), headings.get("concentration", "")
    if all(map(is_blank, texts.get(compound, ()))):
        raise InputError(
            f"{next(iter(entries[0].cells.values())).sheet.file} names no compounds. Add a column 'compound', "
            "or say which column tells them apart with --map-column HEADING=compound"
        )
    # An Echo that was not told the concentrations writes 0.
    undosed = not any(numbers_in(texts.get(dose, ())).values())
    by_well: dict[tuple[str, str | None], dict[tuple[str, ...], Entry]] = defaultdict(dict)
    for entry in entries:
        # A row that is repeated to the letter is one transfer.
        row_texts = tuple(cell.text for cell in entry.cells.values())
        by_well[_text(entry, headings.get("plate", "")), entry.well][row_texts] = entry
    backfills = {
        _source(entry)
        for well in by_well.values()
        if not all(is_blank(_text(entry, compound)) for entry in well.values())
        for entry in well.values()
        if is_blank(_text(entry, compound)) and not any(numbers_in([_text(entry, dose)]).values())
    } - {()}
    result = []
    for number, well in enumerate(by_well.values()):
        parts = []
        for entry in well.values():
            name = _text(entry, compound)
            if _NORMALISATION.search(name) or (is_blank(name) and _source(entry) in backfills):
                entry = _with(entry, {compound: _VEHICLE, dose: ""})
            elif is_blank(name) or role_named(name) == INFECTED or undosed:
                keep = is_blank(name) and not undosed
                entry = _with(entry, {compound: "" if is_blank(name) else name} | ({} if keep else {dose: ""}))
            parts.append(entry)
        arrived = [entry for entry in parts if not _failed(entry)]
        lost = {_text(entry, compound) for entry in parts} - {_text(entry, compound) for entry in arrived}
        missed = any(name and role_named(name) != INFECTED for name in lost)
        kept = parts if missed or not arrived else arrived
        result += [replace(entry, group=number, missed=missed) for entry in kept]
    return result


def _text(entry: Entry, heading: str) -> str:
    return entry.cells[heading].text if heading in entry.cells else ""


def _with(entry: Entry, texts: Mapping[str, str]) -> Entry:
    changed = {key: entry.cells[key]._replace(text=text) for key, text in texts.items() if key in entry.cells}
    return replace(entry, cells=entry.cells | changed)


def _source(entry: Entry) -> tuple[str, ...]:
    """The plate that a transfer came from, and the well."""
    wanted = ("sourceplatename", "sourceplatebarcode", "sourcewell")
    return tuple(cell.text for heading, cell in entry.cells.items() if heading_key(heading) in wanted)


def _failed(entry: Entry) -> bool:
    row_texts = {heading_key(heading): cell.text for heading, cell in entry.cells.items()}
    asked, actual = (numbers_in([row_texts.get(key, "")]).values() for key in ("transfervolume", "actualvolume"))
    if asked and actual:
        return max(actual) < 0.9 * max(asked)
    return entry.missed


def _by_fluid(entry: Entry) -> Iterator[Entry]:
    """A row of the sheet Tabular, which says only `2 Fluids` of a mixture, as one entry for each."""
    columns = {heading: match for heading in entry.cells if (match := _FLUID_COLUMN.fullmatch(heading))}
    if not columns:
        yield entry
        return
    names = standard_headings(entry.cells)
    fluid, dose = names.get("compound", "Fluid name"), names.get("concentration", "Concentration")
    rest = {heading: cell for heading, cell in entry.cells.items() if heading not in columns}
    parts: list[tuple[Cell, str, str]] = [
        (cell, match["fluid"], f"{cell.text} {match['unit']}" if _is_dose_unit(match["unit"]) else cell.text)
        for heading, match in columns.items()
        if not is_blank((cell := entry.cells[heading]).text) and numbers_in([cell.text]) != {cell.text: 0}
    ]
    normalised = any(
        _NORMALISATION.search(heading) and any(numbers_in([cell.text]).values()) for heading, cell in rest.items()
    )
    no_fluid = (entry.cells[next(iter(columns))], _VEHICLE if normalised else _text(entry, fluid), "")
    for cell, name, amount in parts or [no_fluid]:
        yield replace(entry, cells=rest | {fluid: cell._replace(text=name), dose: cell._replace(text=amount)})


def _is_dose_unit(text: str) -> bool:
    return text == "%" or doses.is_unit(text)
