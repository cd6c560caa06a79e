"""Text files and Excel workbooks as rectangles of text, each cell of which knows where it is."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from paracount_storage.errors import InputError, reading
from paracount_storage.results import unguarded
from paracount_storage.typed_tables import DELIMITERS, read_bytes, read_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_CELLS = 10_000_000
_LARGEST_UNPACKED_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Sheet:
    """A text file is one sheet with no name. Rows can differ in length."""

    file: str
    name: str | None
    rows: list[list[str]]

    def cell(self, row: int, column: int) -> "Cell":
        return Cell(self.rows[row][column] if column < len(self.rows[row]) else "", self, row, column)


class Cell(NamedTuple):
    text: str
    sheet: Sheet
    row: int
    column: int

    @property
    def place(self) -> str:
        from openpyxl.utils import get_column_letter

        part = f"line {self.row + 1}" if self.sheet.name is None else f"sheet {self.sheet.name}"
        return f"{self.sheet.file} {part}, cell {get_column_letter(self.column + 1)}{self.row + 1}"


def read_sheets(path: Path, wanted: Callable[[Sheet], bool]) -> list[Sheet]:
    """The visible sheets that are `wanted`. A text file is split by the first delimiter that makes it so."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.name} cannot be read: save it as .xlsx or .csv")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return list(filter(wanted, _workbook_sheets(path)))
    text = read_text(path)
    for delimiter in DELIMITERS:
        _check_size(path.name, text.count(delimiter) + text.count("\n"))
        with reading(path.name):
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        sheet = Sheet(path.name, None, [[_tidy(cell) for cell in row] for row in rows])
        if wanted(sheet):
            if text.count('"') % 2 and rows[-1] and "\n" in rows[-1][-1].strip():
                raise InputError(f"{sheet.cell(len(rows) - 1, len(rows[-1]) - 1).place} opens a quote that never ends")
            return [sheet]
    return []


def _tidy(text: str) -> str:
    return text and unguarded(" ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split()))


def _check_size(name: str, cells: int) -> None:
    if cells > _MOST_CELLS:
        raise InputError(f"{name} spans more than the limit of {_MOST_CELLS:,} cells")


def _workbook_sheets(path: Path) -> list[Sheet]:
    import openpyxl

    file = io.BytesIO(read_bytes(path))
    with reading(path.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions that it would not write back.
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _LARGEST_UNPACKED_BYTES:
            raise InputError(f"{path.name} unpacks to more than the limit of 256 MiB")
        book = openpyxl.load_workbook(file, data_only=True)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    _check_size(path.name, sum(sheet.max_row * sheet.max_column for sheet in visible))
    return [Sheet(path.name, sheet.title, _worksheet_rows(sheet)) for sheet in visible]


def _worksheet_rows(sheet: Any) -> list[list[str]]:
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row, column in merged.cells:
            rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type != "n":
        return _tidy(str(cell.value))
    # A code such as 007 is often the number 7 in the format 000.
    return f"{cell.value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
