"""Counts by well or by field from elsewhere: a hand tally, or an export of Harmony, Columbus or CellProfiler."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from paracount_storage.errors import InputError
from paracount_storage.phrases import some
from paracount_storage.plate_maps.words import heading_key
from paracount_storage.sheets import Sheet, read_sheets
from paracount_storage.typed_tables import typed_number
from paracount_storage.wells import parse_well, well_name

_PARASITE, _HOST = "parasite|amastigote|spot|leishmania|cruzi", "host|cell|macrophage|nuclei|nucleus"
# What a heading means, once the words that programs add are gone. The first that fits holds.
_MEANINGS = {
    "plate": "plate(name|id|barcode)?|barcode|folder",
    "well": "well(name|id)?",
    "row": "row",
    "column": "col(umn)?",
    "field": "field|site|image(name)?|file(name)?.*|fov",
    "percent_infected": f"(percent(age)?|pct)(of)?infect(ed|ion)(({_HOST})s?)?|infect(ed|ion)(percent|rate)",
    "infected_hosts": f"infected(({_HOST})s?)?|({_HOST})s?infected",
    "uninfected_hosts": f"(un|non|not)infected(({_HOST})s?)?",
    "parasites": f"(intracellular)?({_PARASITE})s?",
    "hosts": f"({_HOST})s?(cells)?",
}
_ADDED_WORDS = re.compile(
    "^(metadata|count|total|all|numberof|no(?=[^nt]))|(selected)?(numberofobjects|sumperwell|count|total)$"
)
COUNTS = "hosts", "infected_hosts", "uninfected_hosts", "parasites", "percent_infected"
_HEADER_WITHIN_ROWS = 60


def _meaning(heading: str, stated: Mapping[str, str]) -> str | None:
    if key := stated.get(heading_key(heading)):
        return key
    key = _ADDED_WORDS.sub("", heading_key(heading.replace("%", "percent")))
    # Harmony puts the population first, as in `Nuclei - Number of Spots - Sum per Well`.
    key = "spots" if re.search("(?i)number of spots.*sum per well", heading) else key
    return next((name for name, expression in _MEANINGS.items() if re.fullmatch(expression, key)), None)


def _header_row(sheet: Sheet, stated: Mapping[str, str]) -> int | None:
    for number, row in enumerate(sheet.rows[:_HEADER_WITHIN_ROWS]):
        found = {_meaning(heading, stated) for heading in row}
        if found & {"well", "row", "field", "plate"} and len(found - {None}) > 1:
            return number
    return None


def _columns(name: str, header: Sequence[str], stated: Mapping[str, str]) -> dict[str, int]:
    columns: dict[str, list[int]] = {}
    for number, heading in enumerate(header):
        if (meaning := _meaning(heading, stated)) in _MEANINGS:
            columns.setdefault(meaning, []).append(number)
    for meaning, numbers in columns.items():
        numbers[:] = [number for number in numbers if heading_key(header[number]) in stated] or numbers
        if meaning in COUNTS and len(numbers) > 1:
            first, listed = header[numbers[0]], some(header[number] for number in numbers)
            raise InputError(
                f"{name} has several columns that could be {meaning}: {listed}. "
                f"Choose with --count-column '{first}={meaning}'"
            )
    if not columns.keys() & set(COUNTS):
        raise InputError(f"no column of {name} is known to be a count. Name one with --count-column 'HEADING=hosts'")
    return {meaning: numbers[0] for meaning, numbers in columns.items()}


def read_tally(path: Path, meanings: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Plate, well and field, which are empty where the file has none, and the counts, which are then NaN."""
    stated = {heading_key(heading): meaning for heading, meaning in (meanings or {}).items()}
    if unknown := set(stated.values()) - {*_MEANINGS, "ignore"}:
        raise InputError(
            f"--count-column cannot take {min(unknown)}. The meanings are {', '.join(_MEANINGS)} and ignore"
        )
    if not (sheets := read_sheets(path, lambda sheet: _header_row(sheet, stated) is not None)):
        raise InputError(f"{path.name} has no header with a well or a field, and counts such as hosts and parasites")
    rows: list[list[object]] = []
    for sheet in sheets:
        first = _header_row(sheet, stated) or 0
        columns = _columns(path.name, sheet.rows[first], stated)
        plate = next((row[1] for row in sheet.rows[:first] if len(row) > 1 and heading_key(row[0]) == "platename"), "")
        plate = plate or ((sheet.name or "") if len(sheets) > 1 else "")
        rows += filter(None, (_row(sheet, row, columns, plate) for row in range(first + 1, len(sheet.rows))))
    table = pd.DataFrame(rows, columns=["plate", "well", "field", *COUNTS, "place"])
    if table.empty:
        raise InputError(f"{path.name} holds no counts")
    table["hosts"] = table["hosts"].fillna(table["infected_hosts"] + table["uninfected_hosts"])
    table["infected_hosts"] = table["infected_hosts"].fillna(table["hosts"] - table["uninfected_hosts"])
    table["infected_hosts"] = table["infected_hosts"].fillna((table["hosts"] * table["percent_infected"] / 100).round())
    if (wrong := (table["infected_hosts"] > table["hosts"]) | (table["infected_hosts"] < 0)).any():
        raise InputError(f"{table['place'][wrong].iloc[0]}: the infected cells do not fit the number of cells")
    if (twice := table.duplicated(["plate", "well", "field"])).any():
        raise InputError(
            f"{table['place'][twice].iloc[0]} counts a well or field a second time. Add a column field or plate"
        )
    return table.drop(columns="uninfected_hosts")


def _row(sheet: Sheet, row: int, columns: Mapping[str, int], plate: str) -> list[object] | None:
    cells = {meaning: sheet.cell(row, column) for meaning, column in columns.items()}
    texts = dict.fromkeys(_MEANINGS, "") | {meaning: cell.text for meaning, cell in cells.items()}
    place, names = (
        next(iter(cells.values())).place,
        [texts[name].casefold().rstrip(":") for name in ("plate", "well", "row", "field")],
    )
    if not any(texts.values()) or {"total", "sum", "mean", "average"} & set(names):
        return None
    by_number = texts["row"].isdecimal() and texts["column"].isdecimal()
    written = texts["well"] or texts["row"] + texts["column"]
    well = well_name(int(texts["row"]), int(texts["column"])) if by_number else parse_well(written)
    if (written and not well) or not any(names):
        raise InputError(f"{place}: {written!r} is no well" if written else f"{place}: the row names no well or field")
    counts = [
        typed_number(
            texts[name],
            f"{cells[name].place}: {name}",
            ".," if name == "percent_infected" else "",
            whole=name != "percent_infected",
        )
        if name in cells
        else math.nan
        for name in COUNTS
    ]
    return [texts["plate"] or plate, well or "", texts["field"], *counts, place]
