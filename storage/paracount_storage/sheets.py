"""Text files and Excel workbooks as rectangles of text, each cell of which knows where it is."""

import io
import math
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from paracount_storage.errors import InputError, reading
from paracount_storage.results.folder import unguarded
from paracount_storage.typed_tables import csv_readers, read_bytes, read_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_CELLS = 10_000_000
_MOST_MERGED_CELLS = 200_000
_LARGEST_UNPACKED_BYTES = 256 * 2**20
_XML = "{urn:schemas-microsoft-com:office:spreadsheet}"
_BLOCK = re.compile(rb"""[<:](?:mergeCell|hyperlink)\s(?:[^<>]{0,500}\s)?ref\s*=\s*["']([^"'<>]*)""")
# By row and column, from 1.
_Texts = dict[tuple[int, int], str]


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
    if path.suffix.lower() == ".xml":
        return list(filter(wanted, _xml_sheets(path)))
    text = read_text(path)
    for reader in csv_readers(text):
        check_size(path.name, text.count(reader.dialect.delimiter) + text.count("\n"))
        with reading(path.name):
            rows = list(reader)
        sheet = Sheet(path.name, None, [[_tidy(cell) for cell in row] for row in rows])
        if wanted(sheet):
            if text.count('"') % 2 and rows[-1] and "\n" in rows[-1][-1].strip():
                raise InputError(f"{sheet.cell(len(rows) - 1, len(rows[-1]) - 1).place} opens a quote that never ends")
            return [sheet]
    return []


@lru_cache(maxsize=4096)  # A workbook can show one long text in any number of cells.
def _tidy(text: str) -> str:
    return text and unguarded(" ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split()))


def check_size(name: str, cells: int) -> None:
    if cells > _MOST_CELLS:
        raise InputError(f"{name} spans more than the limit of {_MOST_CELLS:,} cells")


def _workbook_sheets(path: Path) -> list[Sheet]:
    import openpyxl

    file = io.BytesIO(read_bytes(path))
    with reading(path.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions that it would not write back.
        _check_unpacked(path.name, zipfile.ZipFile(file))
        book = openpyxl.load_workbook(file, data_only=True)
    sheets, spanned = [], 0
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        texts = _worksheet_texts(sheet)
        spanned += _span(texts)
        check_size(path.name, spanned)
        sheets.append(Sheet(path.name, sheet.title, _rectangle(texts)))
    return sheets


def _check_unpacked(name: str, archive: zipfile.ZipFile) -> None:
    """Before openpyxl makes an object of every cell, and of every cell in a merged or linked block."""
    from openpyxl.utils import range_boundaries

    if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of 256 MiB")
    cells = merged = 0
    for part in map(archive.read, archive.infolist()):
        cells += sum(map(part.count, (b"<c ", b"<c>", b"<c/", b"<row", b"<si")))
        check_size(name, cells)
        for block in _BLOCK.finditer(part):
            left, top, right, bottom = range_boundaries(block[1].decode())
            merged += (abs((right or 2**14) - (left or 1)) + 1) * (abs((bottom or 2**20) - (top or 1)) + 1)
            if merged > _MOST_MERGED_CELLS:
                raise InputError(f"{name} has more than the limit of {_MOST_MERGED_CELLS:,} merged or linked cells")


def _worksheet_texts(sheet: Any) -> _Texts:
    # The private table only saves time: iter_rows makes an object of each empty cell in between.
    try:
        texts = _cell_texts(sheet._cells.values())
    except (AttributeError, TypeError):
        texts = _cell_texts(cell for row in sheet.iter_rows() for cell in row)
    for merged in sheet.merged_cells.ranges:
        if text := texts.get((merged.min_row, merged.min_col)):
            texts |= dict.fromkeys(merged.cells, text)
    return texts


def _cell_texts(cells: Iterable[Any]) -> _Texts:
    return {(cell.row, cell.column): _shown(cell) for cell in cells if cell.value is not None}


def _shape(texts: _Texts) -> tuple[int, int]:
    return max((row for row, _ in texts), default=0), max((column for _, column in texts), default=0)


def _span(texts: _Texts) -> int:
    return math.prod(_shape(texts))


def _rectangle(texts: _Texts) -> list[list[str]]:
    height, width = _shape(texts)
    rows = [[""] * width for _ in range(height)]
    for (row, column), text in texts.items():
        rows[row - 1][column - 1] = text
    return rows


def _xml_sheets(path: Path) -> list[Sheet]:
    """Excel's XML format of 2003, in which a D300 saves its report."""
    sheets, spanned = [], 0
    with reading(path.name):
        for sheet in ElementTree.fromstring(read_bytes(path)).iter(f"{_XML}Worksheet"):
            texts, row = {}, 0
            for cells in sheet.iter(f"{_XML}Row"):
                row, column = int(cells.get(f"{_XML}Index", row + 1)), 0
                for cell in cells.iter(f"{_XML}Cell"):
                    column = int(cell.get(f"{_XML}Index", column + 1))
                    if (data := cell.find(f"{_XML}Data")) is not None:
                        texts[row, column] = _tidy("".join(data.itertext()))
                    column += int(cell.get(f"{_XML}MergeAcross", 0))
            spanned += _span(texts)
            check_size(path.name, spanned)
            sheets.append(Sheet(path.name, sheet.get(f"{_XML}Name", ""), _rectangle(texts)))
    return sheets


def _shown(cell: Any) -> str:
    if cell.data_type != "n":
        return _tidy(str(cell.value))
    # A code such as 007 is often the number 7 in the format 000.
    return f"{cell.value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
