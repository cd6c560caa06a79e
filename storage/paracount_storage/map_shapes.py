"""The shapes that a plate map takes on a sheet: a list with a row per well, or grids that look like the plate."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from paracount_storage.errors import InputError
from paracount_storage.map_words import same_meaning, standard_headings
from paracount_storage.sheets import Cell, Sheet
from paracount_storage.wells import row_name, row_number, well_name, wells_in

_HEADER_WITHIN_ROWS = 200
_SUMS = {"total", "totals", "grand total", "sum"}


@dataclass
class Entry:
    """What a sheet says of one well or, in a list of barcodes, of one plate. `cells` are by heading."""

    well: str | None
    cells: dict[str, Cell] = field(default_factory=dict)
    in_grid: bool = False


@dataclass(frozen=True)
class _Grid:
    corner: Cell
    columns: range


def holds_a_map(sheet: Sheet) -> bool:
    return _first_header(sheet) is not None


def read_entries(sheet: Sheet) -> list[Entry]:
    row = _first_header(sheet)
    assert row is not None
    return _grid_entries(sheet) if _grids_at(sheet, row) else list(_list_entries(sheet, row))


def _first_header(sheet: Sheet) -> int | None:
    for row, cells in enumerate(sheet.rows[:_HEADER_WITHIN_ROWS]):
        names = standard_headings(cells).keys()
        listed = "well" in names or names >= {"row", "column"} or names >= {"plate", "layout"}
        # A preamble can have a line such as "Wells: 96".
        if _grids_at(sheet, row) or (listed and len({cell for cell in cells if cell and not cell.isdecimal()}) > 1):
            return row
    return None


def _whole_number(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,3})([.,]0*)?", text)
    return int(match[1]) if match else None


def _list_entries(sheet: Sheet, header_row: int) -> Iterator[Entry]:
    header = sheet.rows[header_row]
    columns: dict[str, int] = {}
    for column, heading in enumerate(header):
        if heading and any(same_meaning(heading, other) for other in columns):
            raise InputError(f"{sheet.cell(header_row, column).place} is a second column for {heading}")
        columns |= {heading: column} if heading else {}
    names = standard_headings(header)
    place_headings = [names[name] for name in (["well"] if "well" in names else ["row", "column"]) if name in names]
    filled = [
        row for row in range(header_row + 1, len(sheet.rows)) if any(sheet.rows[row]) and sheet.rows[row] != header
    ]
    for row in filled:
        cells = {heading: sheet.cell(row, column) for heading, column in columns.items()}
        if any(sheet.rows[row][len(header) :]):
            raise InputError(
                f"{sheet.cell(row, len(header)).place} lies beyond the last heading. "
                "If a name or a decimal comma has split a cell, put that cell in quotes"
            )
        if not place_headings:
            yield Entry(None, cells)
            continue
        places = [cells.pop(heading) for heading in place_headings]
        wells = _wells_named([place.text for place in places])
        said = set(sheet.rows[row]) - {""}
        # Notes, subtitles and sums are passed over. A lone mistyped well loses nothing either.
        if not wells and len(said) > 1 and not _SUMS & {text.casefold().rstrip(":") for text in said}:
            typed = " ".join(place.text for place in places).strip()
            raise InputError(f"{places[0].place} is {repr(typed) if typed else 'empty'}, which is not a well")
        yield from (Entry(well, cells) for well in sorted(wells))


def _wells_named(texts: list[str]) -> set[str]:
    if len(texts) == 1:
        parts = [wells_in(part) for part in re.split("[,;]", texts[0])]
        return set().union(*parts) if all(parts) else set()
    well = well_name(row_number(texts[0]) or _whole_number(texts[0]) or 0, _whole_number(texts[1]) or 0)
    return {well} if well else set()


def _grids_at(sheet: Sheet, row: int) -> list[_Grid]:
    """A grid starts where numbers count up along a row, and a row's letter stands below the cell before them."""
    numbers = [_whole_number(text) for text in sheet.rows[row]]
    grids: list[_Grid] = []
    for corner in range(len(numbers) - 2):
        first = numbers[corner + 1]
        if not first or numbers[corner + 2] != first + 1 or numbers[corner] is not None:
            continue
        below = next((later for later in range(row + 1, len(sheet.rows)) if any(sheet.rows[later])), row)
        if row_number(sheet.cell(below, corner).text) and not row_number(sheet.rows[row][corner]):
            last = next(n for n in count(first) if numbers[corner + 2 + n - first : corner + 3 + n - first] != [n + 1])
            grids.append(_Grid(sheet.cell(row, corner), range(first, last + 1)))
    return grids


def _grid_entries(sheet: Sheet) -> list[Entry]:
    headers = {row: grids for row in range(len(sheet.rows)) if (grids := _grids_at(sheet, row))}
    alone = sum(map(len, headers.values())) == 1
    entries: dict[tuple[str, str], Entry] = {}
    taken: set[tuple[str, str]] = set()
    plate: Cell | None = None
    for above, row, end in zip([-1, *headers], headers, [*list(headers)[1:], len(sheet.rows)], strict=False):
        plate = _plate_caption(sheet, range(above + 1, row)) or plate
        plate_name = plate.text if plate else ""
        for grid in headers[row]:
            heading = _grid_heading(grid, alone=alone)
            if (plate_name, heading.casefold()) in taken:
                raise InputError(
                    f"{grid.corner.place} starts a second grid of {heading}. Name each grid in its corner or, "
                    "if they are of different plates, put a line such as 'Plate: P2' above each plate's grids"
                )
            taken.add((plate_name, heading.casefold()))
            for well, cell in _grid_cells(grid, end):
                entry = entries.setdefault((plate_name, well), Entry(well, {"plate": plate} if plate else {}, True))
                entry.cells[heading] = cell
    return list(entries.values())


def _plate_caption(sheet: Sheet, rows: range) -> Cell | None:
    """The last line of these that says `Plate: P1`, in one cell or two."""
    for row in reversed(rows):
        label, _, name = ":".join(dict.fromkeys(text.rstrip(":") for text in sheet.rows[row] if text)).partition(":")
        if name and "plate" in standard_headings([label]):
            return Cell(name.strip(), sheet, row, 0)
    return None


def _grid_heading(grid: _Grid, *, alone: bool) -> str:
    corner, sheet = grid.corner, grid.corner.sheet
    rows_above = [row for row in range(max(corner.row - 2, 0), corner.row) if any(sheet.rows[row])][-1:]
    above = {text for row in rows_above for text in sheet.rows[row][corner.column :][: len(grid.columns) + 1] if text}
    caption = above.pop() if len(above) == 1 else ""
    for name in (corner.text, caption, sheet.name or ""):
        if standard_headings([name]).keys() - {"well", "row", "column", "plate", "layout"}:
            return name
    if corner.text and not standard_headings([corner.text]):
        return corner.text
    return caption if caption and not alone and ":" not in caption else "compound"


def _grid_cells(grid: _Grid, end: int) -> Iterator[tuple[str, Cell]]:
    sheet, left, width = grid.corner.sheet, grid.corner.column, len(grid.columns)
    previous: tuple[int, int] | None = None
    for row in range(grid.corner.row + 1, end):
        label, beyond = sheet.cell(row, left), sheet.cell(row, left + width + 1)
        cells = [sheet.cell(row, left + 1 + offset) for offset in range(width)]
        number, said = row_number(label.text), {cell.text for cell in (label, *cells)} - {""}
        # Notes and the next grid's caption can follow a grid, but they do not fill a row of it.
        if not number and (len(said) < 2 or _plate_caption(sheet, range(row, row + 1))):
            continue
        if not number and previous and previous[0] != row - 1 and len(said) < 3:
            continue
        if not number or (previous and number != previous[1] + 1):
            expected = f"row {row_name(previous[1] + 1)}" if previous and previous[1] < 32 else "a row's letter"
            raise InputError(f"{label.place} is {repr(label.text) if label.text else 'empty'} where {expected} is due")
        if beyond.text and beyond.text != label.text:
            raise InputError(f"{beyond.place} holds {beyond.text!r}, in a column that has no number in the grid")
        previous = row, number
        for column, cell in zip(grid.columns, cells, strict=True):
            if cell.text and not (well := well_name(number, column)):
                raise InputError(f"{cell.place} is in column {column}, which no plate has")
            if cell.text and well:
                yield well, cell
