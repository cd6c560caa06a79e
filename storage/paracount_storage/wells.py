"""Wells are a row and a column, however they are spelt."""

import re

_ROWS = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"]
_COLUMNS = 48
# Rows and columns of the standard plates, from 6 wells to 1536.
_FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))


def row_name(row: int) -> str:
    return _ROWS[row - 1]


def row_number(name: str) -> int | None:
    return _ROWS.index(name.upper()) + 1 if name.upper() in _ROWS else None


def plate_shape(last_row: int, last_column: int) -> tuple[int, int]:
    """The rows and columns of the smallest standard plate that has this row and this column."""
    return next(shape for shape in _FORMATS if last_row <= shape[0] and last_column <= shape[1])


def well_name(row: int, column: int) -> str | None:
    """`A01` for row 1 and column 1, or None beyond a 1536-well plate."""
    return f"{_ROWS[row - 1]}{column:02d}" if 1 <= row <= len(_ROWS) and 1 <= column <= _COLUMNS else None


def well_position(text: str) -> tuple[int, int] | None:
    """The row and column, from 1, of `A1`, `a01`, `A-1`, `r01c01` or `AF48`."""
    text = text.strip().upper()
    if match := re.fullmatch(r"R([0-9]{1,2})C([0-9]{1,2})", text):
        return int(match[1]), int(match[2])
    if (match := re.fullmatch(r"([A-Z]{1,2})[ \-_]*([0-9]{1,3})", text)) and match[1] in _ROWS:
        return _ROWS.index(match[1]) + 1, int(match[2])
    return None


def parse_well(text: str) -> str | None:
    position = well_position(text)
    return well_name(*position) if position else None


def wells_in(text: str) -> set[str]:
    """One well, or the block between two corners such as `A01:H02`. Empty if the text is neither."""
    corners = [well_position(part) for part in re.split(r":|(?<=[0-9])-(?=[A-Za-z])", text)]
    if len(corners) > 2 or not all(corners):
        return set()
    rows, columns = (range(min(values), max(values) + 1) for values in zip(*filter(None, corners), strict=True))
    return {well for row in rows for column in columns if (well := well_name(row, column))}
