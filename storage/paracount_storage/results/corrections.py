"""corrections.csv: what a person decided about single objects. It is the user's file, and outlasts any recount."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from dataclasses import field as member
from pathlib import Path

import pandas as pd

from paracount_storage.annotations.points import by_field
from paracount_storage.errors import InputError
from paracount_storage.results.folder import replacing, unguarded, write_csv
from paracount_storage.typed_tables import Row, decimal_mark, read_rows

CORRECTIONS = "corrections.csv"
PARASITE, HOST, RED_CELL = KINDS = "parasite", "host", "red cell"
CONFIRM, REMOVE, ADD = ACTIONS = "confirm", "remove", "add"
MOST_CORRECTIONS = 200_000
_POSITIONS = "x", "y", "host_x", "host_y"
_COLUMNS = {
    "plate": ("slide",),
    "field": ("image",),
    **{name: (f"{name}_px",) for name in _POSITIONS},
    **dict.fromkeys(("kind", "action", "stage", "note"), ()),
}


@dataclass(frozen=True)
class Correction:
    """A parasite with a `host_x` and `host_y` belongs to the cell there, or to none if there is none."""

    plate: str
    field: str
    x: float
    y: float
    kind: str
    action: str
    stage: str = ""
    host_x: float | None = None
    host_y: float | None = None
    note: str = member(default="", compare=False)
    place: str = member(default=CORRECTIONS, compare=False)

    def __post_init__(self) -> None:
        for name, allowed in (("kind", KINDS), ("action", ACTIONS)):
            if (word := getattr(self, name)) not in allowed:
                raise InputError(f"{self.place}: {name} is {word!r}, but must be one of {', '.join(allowed)}")
        given = [self.x, self.y, *([] if self.host_x is self.host_y is None else [self.host_x, self.host_y])]
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in given):
            raise InputError(f"{self.place}: a position needs both its x and its y, in pixels")

    @property
    def key(self) -> tuple[str, str]:
        return self.plate, self.field


def read_corrections(folder: Path) -> list[Correction]:
    if not (path := folder / CORRECTIONS).exists() or not path.stat().st_size:
        return []
    rows = read_rows(path, _COLUMNS, "field")
    if len(rows) > MOST_CORRECTIONS:
        raise InputError(f"{CORRECTIONS} has more than the limit of {MOST_CORRECTIONS:,} rows")
    mark = decimal_mark(rows, _POSITIONS)
    return [_correction(row, mark) for row in rows]


def _correction(row: Row, mark: str) -> Correction:
    def word(column: str) -> str:
        return re.sub(r"[\s_-]+", " ", row.text(column).casefold())

    x, y, *host = (row.number(name, mark) for name in _POSITIONS)
    host_x, host_y = (None if math.isnan(value) else value for value in host)
    # The columns that a user added are kept as text, since the file is written again at each decision.
    note = "; ".join(map(unguarded, filter(None, (row.text("note"), *row.other_cells))))
    names = unguarded(row.text("plate")), unguarded(row.text("field"))
    return Correction(*names, x, y, word("kind"), word("action"), word("stage"), host_x, host_y, note, row.place)


def with_field_names(correction: Correction, keys: Iterable[tuple[str, str]]) -> Correction:
    """Under the run's own names, if a person gave the field by its file or in another letter case."""
    ((plate, name),) = by_field([correction], keys)
    return replace(correction, plate=plate, field=name)


def as_table(corrections: Sequence[Correction]) -> pd.DataFrame:
    names = [item.name for item in fields(Correction) if item.name != "place"]
    table = pd.DataFrame([vars(one) for one in corrections], columns=names)
    return table.astype({name: float if name in _POSITIONS else "string" for name in names})


def write_corrections(folder: Path, corrections: Sequence[Correction], specimen: str) -> None:
    """They are on the disk when this returns."""
    with replacing(folder / CORRECTIONS, durable=True) as temporary:
        write_csv(as_table(corrections).rename(columns={"plate": specimen}), temporary, float_format="%.2f")
