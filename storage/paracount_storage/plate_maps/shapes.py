"""The shapes that a plate map takes on a sheet: a list with a row per well, or grids that look like the plate."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from paracount_storage.errors import InputError
from paracount_storage.plate_maps.words import UserMeanings, heading_key, identity, standard_headings
from paracount_storage.sheets import Cell, Sheet, check_size
from paracount_storage.wells import row_name, row_number, well_name, wells_in

MOST_WELLS = 1_000_000
_MOST_WELLS_IN_A_CELL = 2 * 1536
_HEADER_WITHIN_ROWS = 200
_SUMS = {"total", "totals", "grand total", "sum"}


@dataclass
class Entry:
    """What a sheet says of one well or, in a list of barcodes, of one plate. `cells` are by heading.

    A dispenser's transfers to one well share a `group`, and `missed` marks those that it could not make.
    """

    well: str | None
    cells: dict[str, Cell] = field(default_factory=dict)
    in_grid: bool = False
    group: int | None = None
    missed: bool = False


@dataclass(frozen=True)
class _Grid:
    corner: Cell
    columns: range


def holds_a_map(sheet: Sheet, user_meanings: UserMeanings) -> bool:
    return _first_header(sheet, user_meanings) is not None


def header_of(sheet: Sheet, user_meanings: UserMeanings) -> list[str]:
    """The headings of a list. Grids have none."""
    row = _first_header(sheet, user_meanings)
    return [] if row is None or _grids_at(sheet, row) else [text for text in sheet.rows[row] if text]


def is_dispensers(header: Iterable[str]) -> bool:
    keys = set(map(heading_key, header))
    return "dispensedwell" in keys or keys >= {"sourcewell", "destinationwell"}


def read_entries(sheet: Sheet, user_meanings: UserMeanings, wells_left: int) -> list[Entry]:
    """`wells_left` is how many wells the file's other sheets leave of the limit."""
    row = _first_header(sheet, user_meanings)
    assert row is not None
    if _grids_at(sheet, row):
        return _grid_entries(sheet, user_meanings)
    rows, wells = [], 0
    for names, entry in _list_rows(sheet, row, user_meanings):
        wells += len(names)
        check_wells(sheet.file, wells, wells_left)
        check_size(sheet.file, wells * len(entry.cells))
        rows.append((names, entry))
    return [Entry(well, entry.cells, missed=entry.missed) for names, entry in rows for well in names]


def check_wells(file: str, wells: int, wells_left: int = MOST_WELLS) -> None:
    if wells > wells_left:
        raise InputError(f"{file} describes more than the limit of {MOST_WELLS:,} wells, counting each well of a block")


def texts_by_heading(entries: Iterable[Entry]) -> dict[str, set[str]]:
    texts: dict[str, set[str]] = {}
    for cells in {id(entry.cells): entry.cells for entry in entries}.values():  # The wells of a block share theirs.
        for heading, cell in cells.items():
            texts.setdefault(heading, set()).add(cell.text)
    return texts


def _first_header(sheet: Sheet, user_meanings: UserMeanings) -> int | None:
    for row, cells in enumerate(sheet.rows[:_HEADER_WITHIN_ROWS]):
        names = standard_headings(cells, user_meanings).keys()
        listed = "well" in names or names >= {"row", "column"} or names >= {"plate", "layout"}
        # A preamble can have a line such as "Wells: 96".
        if _grids_at(sheet, row) or (listed and len({cell for cell in cells if cell and not cell.isdecimal()}) > 1):
            return row
    return None


def _whole_number(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,3})([.,]0*)?", text)
    return int(match[1]) if match else None


def _list_rows(
    sheet: Sheet, header_row: int, user_meanings: UserMeanings
) -> Iterator[tuple[tuple[str | None, ...], Entry]]:
    """The wells that each row names, and what it says of them."""
    header = sheet.rows[header_row]
    check_size(sheet.file, len(header) * len(sheet.rows))
    columns = {heading: column for column, heading in enumerate(header) if heading}
    firsts: dict[object, int] = {}
    for column, heading in enumerate(header):
        if heading and firsts.setdefault(identity(heading, user_meanings), column) != column:
            raise InputError(f"{sheet.cell(header_row, column).place} is a second column for {heading}")
    names, dispensed = standard_headings(header, user_meanings), is_dispensers(header)
    # An Echo lists the transfers that failed under [EXCEPTIONS], and the others under [DETAILS].
    section = next(filter(None, map(_section, reversed(sheet.rows[:header_row]))), "")
    place_headings = [names[name] for name in (["well"] if "well" in names else ["row", "column"]) if name in names]
    filled = [
        row for row in range(header_row + 1, len(sheet.rows)) if any(sheet.rows[row]) and sheet.rows[row] != header
    ]
    for row in filled:
        section = _section(sheet.rows[row]) or section
        cells = {heading: sheet.cell(row, column) for heading, column in columns.items()}
        if any(sheet.rows[row][len(header) :]):
            raise InputError(
                f"{sheet.cell(row, len(header)).place} lies beyond the last heading. "
                "If a name or a decimal comma has split a cell, put that cell in quotes"
            )
        if not place_headings:
            yield (None,), Entry(None, cells)
            continue
        places = [cells.pop(heading) for heading in place_headings]
        wells = _wells_named(*(place.text for place in places))
        if len(wells) > _MOST_WELLS_IN_A_CELL:
            raise InputError(f"{places[0].place} names the same wells again and again")
        if dispensed and not wells and (sum(map(bool, sheet.rows[row])) < 3 or is_dispensers(sheet.rows[row])):
            continue  # A footer, such as the instrument's serial number, or the next section's header.
        said = set(sheet.rows[row]) - {""}
        # Notes, subtitles and sums are passed over. A lone mistyped well loses nothing either.
        if not wells and len(said) > 1 and not _SUMS & {text.casefold().rstrip(":") for text in said}:
            typed = " ".join(place.text for place in places).strip()
            raise InputError(f"{places[0].place} is {repr(typed) if typed else 'empty'}, which is not a well")
        yield wells, Entry(None, cells, missed=dispensed and section == "[exceptions]")


def _section(cells: list[str]) -> str:
    return cells[0].casefold() if cells and cells[0].casefold() in ("[exceptions]", "[details]") else ""


@lru_cache(maxsize=4096)
def _wells_named(text: str, column: str | None = None) -> tuple[str, ...]:
    if column is not None:
        well = well_name(row_number(text) or _whole_number(text) or 0, _whole_number(column) or 0)
        return (well,) if well else ()
    wells: list[str] = []
    for part in re.split("[,;]", text):
        if not (block := wells_in(part)):
            return ()
        wells += sorted(block)
        if len(wells) > _MOST_WELLS_IN_A_CELL:
            break
    return tuple(wells)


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


def _grid_entries(sheet: Sheet, user_meanings: UserMeanings) -> list[Entry]:
    headers = {row: grids for row in range(len(sheet.rows)) if (grids := _grids_at(sheet, row))}
    alone = sum(map(len, headers.values())) == 1
    entries: dict[tuple[str, str], Entry] = {}
    taken: set[tuple[str, str]] = set()
    plate: Cell | None = None
    for above, row, end in zip([-1, *headers], headers, [*list(headers)[1:], len(sheet.rows)], strict=False):
        plate = _plate_caption(sheet, range(above + 1, row)) or plate
        plate_name = plate.text if plate else ""
        for grid in headers[row]:
            heading = _grid_heading(grid, user_meanings, alone=alone)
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


def _grid_heading(grid: _Grid, user_meanings: UserMeanings, *, alone: bool) -> str:
    corner, sheet = grid.corner, grid.corner.sheet
    rows_above = [row for row in range(max(corner.row - 2, 0), corner.row) if any(sheet.rows[row])][-1:]
    above = {text for row in rows_above for text in sheet.rows[row][corner.column :][: len(grid.columns) + 1] if text}
    caption = above.pop() if len(above) == 1 else ""
    for name in (corner.text, caption, sheet.name or ""):
        if standard_headings([name], user_meanings).keys() - {"well", "row", "column", "plate", "layout"}:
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
