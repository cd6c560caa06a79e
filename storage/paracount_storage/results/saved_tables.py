"""Read the tables of a results folder. A spreadsheet may since have saved those that are CSV in another way."""

import io
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from paracount_storage.errors import InputError, reading
from paracount_storage.phrases import some
from paracount_storage.typed_tables import header_delimiter, read_text

_DECIMAL_COMMA = r"-?[0-9]+(,[0-9]+)?([eE][-+]?[0-9]+)?"


def arrow_file(path: Path, mode: str = "rb") -> pa.OSFile:
    """Given a path as text, Arrow refuses one that is not valid UTF-8."""
    return pa.OSFile(os.fsencode(path), mode)


def read_parquet(path: Path, columns: list[str] | None = None, filters: list[Any] | None = None) -> pd.DataFrame:
    with reading(path), arrow_file(path) as file:
        return pd.read_parquet(file, columns=columns, filters=filters)


def read_csv(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = read_text(path)
    delimiter = header_delimiter(text)
    types = dict.fromkeys(text_columns, "string")
    rows = io.StringIO(text.rstrip(f"{delimiter}\r\n"))  # Spreadsheets may add empty rows.
    table = pd.read_csv(rows, sep=delimiter, dtype=types, keep_default_na=False, na_values=[""])
    for name in table.select_dtypes("string").columns.difference(list(types)):
        if table[name].dropna().str.fullmatch(_DECIMAL_COMMA).all():
            table[name] = table[name].str.replace(",", ".").astype(float)
    return table


def altered(path: Path, change: str) -> InputError:
    return InputError(
        f"{path} has been altered, perhaps by a spreadsheet: {change}. Put the original back, or delete it and run "
        "the counting command again. To leave fields out, use `paracount report --exclude`"
    )


# The columns that hold what a user said of a field.
CHOICES = ("excluded", "included")


@dataclass(frozen=True)
class FieldChecks:
    """What fields.csv must hold. The columns after `counts` are checked if it has them."""

    specimen: str
    counts: Collection[str]
    optional_counts: Collection[str] = ()
    numbers: Collection[str] = ()
    booleans: Collection[str] = ()
    flagged_may_lack_counts: bool = False


def checked_fields(fields: pd.DataFrame, path: Path, checks: FieldChecks) -> pd.DataFrame:
    """The table of fields.csv, if it still has what the summaries are made from."""
    key, counts = checks.specimen, checks.counts
    if missing := [name for name in (key, "well", "field", "status", "error", "flags", *counts) if name not in fields]:
        raise altered(path, f"it has no column {some(missing, 5)}")
    names = fields[[key, "field"]]
    if fields.empty or names.isna().any(axis=None) or names.duplicated().any():
        raise altered(path, "its fields do not each have a row and a name")

    def require(name: str, valid: pd.Series, expected: str) -> None:
        if not valid.all():
            value = fields[name][~valid].iloc[0]
            raise altered(path, f"{name} is {'empty' if pd.isna(value) else value} where {expected} should be")

    require("status", fields["status"].isin(["ok", "failed"]), "ok or failed")
    may_be_empty = (fields["status"] != "ok") | (fields["flags"].notna() & checks.flagged_may_lack_counts)
    for name in fields.columns.intersection([*counts, *checks.optional_counts]):
        numbers = pd.to_numeric(fields[name], errors="coerce")
        require(name, numbers.between(0, 2**53) & (numbers % 1 == 0) | fields[name].isna() & may_be_empty, "a count")
    for name in fields.columns.intersection(list(checks.numbers)):
        require(name, pd.to_numeric(fields[name], errors="coerce").notna() | fields[name].isna(), "a number")
    for name in fields.columns.intersection([*CHOICES, *checks.booleans]):
        empty = fields[name].isna() & (name not in CHOICES)
        require(name, fields[name].isin([True, False, 0, 1]) | empty, "True or False")
    return fields.astype({name: bool for name in CHOICES if name in fields})
