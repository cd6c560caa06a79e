"""Concentrations and their units."""

import re
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

from paracount_storage.errors import InputError
from paracount_storage.typed_tables import could_be_thousands, is_blank, typed_number

if TYPE_CHECKING:
    import pandas as pd

# By unit: the usual unit of its kind, and how many of those it is.
_UNITS = {
    **{f"{prefix}M": ("uM", size) for prefix, size in (("", 1e6), ("m", 1e3), ("u", 1), ("n", 1e-3), ("p", 1e-6))},
    **{f"{prefix}g/mL": ("ug/mL", size) for prefix, size in (("m", 1e3), ("u", 1), ("n", 1e-3), ("p", 1e-6))},
}
_SPELLINGS = {unit.casefold(): unit for unit in _UNITS} | {
    **{"g/l": "mg/mL", "ug/ul": "mg/mL", "mg/l": "ug/mL", "ng/ul": "ug/mL", "ug/l": "ng/mL"},
}
_REWRITES = (("μ|micro|mc(?=g)", "u"), ("milli", "m"), ("nano", "n"), ("pico", "p"), (r"molar|mol/l|\bmol", "m"))
# A unit has two letters or more here, since `12m` is as likely a compound's number.
_DOSE_IN_NAME = re.compile(r"(?:^|(?<=[ _(\[@]))([0-9][0-9.,]*(?:[eE]-?[0-9]+)?) ?(%|[^\W\d_]{2,}(?:/[^\W\d_]+)?)")


def _known_unit(text: str) -> str | None:
    key = re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", text).casefold()).replace("_", "/")
    for pattern, replacement in _REWRITES:
        key = re.sub(pattern, replacement, key)
    return _SPELLINGS.get(key)


def is_unit(text: str) -> bool:
    return _known_unit(text) is not None


def unit_named(text: str) -> str | None:
    """A unit that cannot be converted, such as % or U/mL, stays as typed."""
    return None if is_blank(text) else _known_unit(text) or text


def unit_kind(unit: str) -> str:
    """The same for units that can be converted to each other."""
    return _UNITS[unit][0] if unit in _UNITS else unit


def in_usual_unit(value: float, unit: str | None) -> tuple[float, str | None]:
    """In uM or ug/mL, if it converts."""
    return (value * _UNITS[unit][1], _UNITS[unit][0]) if unit in _UNITS else (value, unit)


def split_dose(text: str) -> tuple[str, str]:
    """The number and the unit of `10 nM`. Text that ends in no known unit is all number."""
    match = re.fullmatch(r"(.*[0-9.]) ?([^0-9]+)", text)
    return (match[1], match[2]) if match and (is_unit(match[2]) or match[2] == "%") else (text, "")


def split_compound(text: str) -> tuple[str, str]:
    """The name and the dose of `AmB 1 µM`, `AmB (1 µM)` or `1 µM AmB`. A mixture with two doses is all name."""
    found = [match for match in _DOSE_IN_NAME.finditer(text) if is_unit(match[2]) or match[2] == "%"]
    if len(found) != 1:
        return text, ""
    before, after = (part.strip(" _,@:()[]") for part in (text[: found[0].start()], text[found[0].end() :]))
    if bool(before) == bool(after):
        return text, ""
    # Only the dose's own brackets go, so that (R)-PZQ keeps its.
    name = text.replace(found[0][0], "", 1)
    return re.sub(r"\(\)|\[\]", "", name).strip(" _,@:"), f"{found[0][1]} {found[0][2]}"


def decimal_marks(doses: Iterable[str]) -> str:
    """The marks that a column shows to be decimal, for reading such doses as 1,250 and 1.000."""
    numbers = [split_dose(dose)[0] for dose in doses]
    plain = (
        re.fullmatch(r"[0-9]*([.,])[0-9]+([eE].*)?", number) for number in numbers if not could_be_thousands(number)
    )
    shown = {match[1] for match in plain if match}
    # Beside 10 and 100, the zeros of 1.000 are no mere format.
    padded = any(re.fullmatch(r"[1-9][0-9]*", number) for number in numbers) and any(
        could_be_thousands(number) and number.endswith("0") for number in numbers
    )
    return shown.pop() if len(shown) == 1 else "" if shown or padded else "."


def concentration(text: str, subject: str, marks: str) -> float:
    value = typed_number(split_dose(text)[0], subject, marks)
    if value < 0 or 0 < value < 1e-30 or value > 1e30:
        raise InputError(f"{subject} is {text}. Give the dose itself, neither a logarithm nor a code")
    return value


def comparable(wells: "pd.DataFrame") -> "pd.DataFrame":
    """The wells with one spelling of each compound and, where units of one kind are mixed, in uM or ug/mL.

    Concentrations are rounded to six digits, so that 300 nM and 0.3 uM are the same dose.
    """
    used = wells["unit"].dropna().unique()
    kinds = [unit_kind(unit) for unit in used]
    mixed = [unit for unit, kind in zip(used, kinds, strict=True) if kinds.count(kind) > 1]
    sizes = wells["unit"].map({unit: _UNITS[unit][1] for unit in mixed}).astype(float).fillna(1)
    wells = wells.assign(
        compound=wells["compound"].groupby(wells["compound"].str.casefold().fillna("")).transform("first"),
        concentration=[float(f"{value:.6g}") for value in wells["concentration"] * sizes],
        unit=wells["unit"].replace({unit: unit_kind(unit) for unit in mixed}),
    )
    # A sheet is checked as it is read, but sheets, files and runs can disagree with each other.
    units = wells[wells["concentration"] > 0].dropna(subset="compound")[["compound", "role", "unit"]].drop_duplicates()
    if (repeated := units.duplicated(["compound", "role"])).any():
        compound = units["compound"][repeated].iloc[0]
        both = " and in ".join(units["unit"][units["compound"] == compound].fillna("no unit").unique())
        raise InputError(f"{compound} is dosed in {both}, which cannot be put on one curve. Correct the plate map")
    return wells
