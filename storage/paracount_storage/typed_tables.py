"""Tables as people type and save them: any delimiter or letter case, decimal commas, titles and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError, reading

LARGEST_TYPED_FILE_BYTES = 256 * 2**20
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN_ROWS = 50
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "-", "null")


@dataclass(frozen=True)
class Row:
    """`cells` are by the column's standard name. `place` names the file and line, for messages."""

    cells: Mapping[str, str]
    place: str
    # The cells of columns that have no standard name.
    other_cells: tuple[str, ...] = ()

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, decimal_marks: str, *, whole: bool = False) -> float:
        return typed_number(self.text(column), f"{self.place}: {column}", "" if whole else decimal_marks, whole=whole)


def decimal_mark(rows: Sequence[Row], columns: Sequence[str]) -> str:
    """A comma if some number in these columns can only be read that way."""
    commas = (re.search(r",([0-9]{1,2}|[0-9]{4,})$", row.text(column)) for row in rows for column in columns)
    return "," if any(commas) else "."


def is_blank(text: str) -> bool:
    """Whether it is one of the ways of leaving a number out. A name can be any of them."""
    return text.casefold() in _BLANKS


def could_be_thousands(text: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", text))


def typed_number(typed: str, subject: str, decimal_marks: str, *, whole: bool = False) -> float:
    """NaN if the text is blank. A mark that could be separating thousands must be one of `decimal_marks`."""
    text = re.sub(r"(?<=[0-9])[\s'](?=[0-9]{3})|\s*%$", "", typed)
    if is_blank(text):
        return math.nan
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]+", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{3})+,[0-9]+", text):
        text = text.replace(".", "")
    elif could_be_thousands(text) and text[-4] not in decimal_marks:
        raise InputError(f"{subject} is {text}, which could be thousands or decimals. Write it plainly")
    try:
        value = math.inf if "_" in text else float(text.replace(",", "."))
    except ValueError:
        value = math.inf
    if not math.isfinite(value) or (whole and (value < 0 or value != int(value))):
        raise InputError(f"{subject} is {typed!r}, which is not a {'count' if whole else 'number'}")
    return value


def read_bytes(path: Path) -> bytes:
    with reading(path):
        if path.stat().st_size > LARGEST_TYPED_FILE_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 256 MiB")
        return path.read_bytes()


def read_text(path: Path) -> str:
    import charset_normalizer  # Late, since it is slow to load.

    # The first that decodes, not the likeliest: by its letters, a short table in UTF-8 can pass for cp1252.
    readings = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=math.inf)
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=""))


def csv_readers(text: str) -> Iterator[Any]:
    """A `csv.reader` for each delimiter, the commonest first. The right one is that which gives the expected headings.

    `csv.Sniffer` goes by counts of characters, which titles and decimal commas upset.
    """
    for delimiter in _DELIMITERS:
        yield csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def header_delimiter(text: str) -> str:
    """The one that splits the first line into the most cells."""
    widest = max(csv_readers(text.partition("\n")[0]), key=lambda reader: len(next(reader, ())))
    return str(widest.dialect.delimiter)


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], key: str) -> list[Row]:
    """The rows below the first line that names `key` and another of `columns`, which lists each one's other names."""
    standard = {alias: name for name, aliases in columns.items() for alias in (name, *aliases)}
    for reader in csv_readers(read_text(path)):
        with reading(path.name):
            for _, cells in zip(range(_HEADER_WITHIN_ROWS), reader, strict=False):
                header = [
                    standard.get(re.sub(r"[\W_]+", "_", cell.replace("%", "percent ").casefold()).strip("_"))
                    for cell in cells
                ]
                named = [name for name in header if name]
                if key in named and len(set(named)) > 1:
                    if twice := [name for name in named if named.count(name) > 1]:
                        raise InputError(f"{path.name} has two columns for {twice[0]}")
                    rows = ((f"{path.name} line {reader.line_num}", row) for row in reader if row != cells)
                    return [_row(header, row, place) for place, row in rows if "".join(row).strip()]
    raise InputError(
        f"{path.name} has no header with a column {key} and some of {', '.join(sorted(set(columns) - {key}))}"
    )


def _row(header: list[str | None], cells: list[str], place: str) -> Row:
    if "".join(cells[len(header) :]).strip():
        raise InputError(f"{place} has more cells than the header")
    pairs = [(name, cell.strip()) for name, cell in zip(header, cells, strict=False)]
    return Row({name: cell for name, cell in pairs if name}, place, tuple(cell for name, cell in pairs if not name))
