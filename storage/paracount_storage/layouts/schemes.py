"""Plates that are known by their file names alone: an instrument's, or a pattern of the user's."""

import re
from dataclasses import dataclass

from paracount_storage.errors import InputError
from paracount_storage.files.opening import ImageFile
from paracount_storage.layouts.assembly import PlaneFile, Site
from paracount_storage.wells import parse_well, well_name

_PARTS = {
    "plate": r"[^/]+?",
    "well": r"[A-Za-z]{1,2}[ \-_]*[0-9]{1,3}|r[0-9]{1,2}c[0-9]{1,2}",
    "row": r"[A-Za-z]{1,2}|[0-9]{1,3}?",
    "column": r"[0-9]{1,3}",
    "field": r"[^/]+?",
    "channel": r"[^/]+?",
    "z": r"[0-9]+",
    "time": r"[0-9]+",
}


@dataclass(frozen=True)
class Scheme:
    """`expression` has groups from `_PARTS`. `field` and `channel` are templates for their names."""

    expression: re.Pattern[str]
    field: str
    channel: str = "{channel}"
    # Whether the resolution in the files is the sample's, and not the camera's.
    trusts_files: bool = True
    # The start of the names of files beside these that are not fields.
    calibration: tuple[str, ...] = ()

    def plane(self, text: str, file: ImageFile, label: str) -> PlaneFile | None:
        if not (match := self.expression.fullmatch(text)):
            return None
        parts = dict.fromkeys(_PARTS, "") | match.groupdict("")
        well = None
        if (parts["well"] or parts["row"]) and not (well := _well(parts)):
            return None
        numbers = {key: int(value) for key, value in parts.items() if value.isdecimal()}
        name = self.field.format_map(parts | {"well": well or ""}).strip("_") or file.stem
        channel = self.channel.format_map(parts | (numbers if self.channel != "{channel}" else {}))
        site = Site(parts["plate"] or label, well, name, numbers.get("time"))
        return PlaneFile(site, channel, numbers.get("z"), file)


def _well(parts: dict[str, str]) -> str | None:
    if parts["row"].isdecimal() and parts["column"].isdecimal():
        return well_name(int(parts["row"]), int(parts["column"]))
    return parse_well(parts["well"] or parts["row"] + parts["column"])


def _names(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE | re.ASCII)


# These match a name without its suffix.
INSTRUMENTS = {
    "Harmony": Scheme(
        _names(
            r"r(?P<row>\d\d)c(?P<column>\d\d)f(?P<field>\d+)p(?P<z>\d+)-ch(?P<channel>\d+)"
            r"(?:sk|t)(?P<time>\d+)(?:fk\d+fl\d+)?"
        ),
        "r{row}c{column}f{field}",
        "ch{channel}",
        trusts_files=False,
    ),
    "Columbus": Scheme(
        _names(r"(?P<row>\d{3})(?P<column>\d{3})-(?P<field>\d+)-(?P<time>\d{3})(?P<z>\d{3})(?P<channel>\d{3})"),
        "{row}{column}-{field}",
        "ch{channel}",
        trusts_files=False,
    ),
    "Yokogawa": Scheme(
        _names(
            r"(?P<plate>.+)_(?P<well>[A-Z]{1,2}\d\d)_T(?P<time>\d{4})F(?P<field>\d{3})L\d\dA\d\d"
            r"Z(?P<z>\d{2,3})C(?P<channel>\d\d)"
        ),
        "{well}_F{field}",
        "ch{channel}",
        calibration=("DC_", "SC_"),
    ),
    "ArrayScan": Scheme(
        _names(r"(?P<plate>.+)_(?P<well>[A-Z]{1,2}\d\d)f(?P<field>\d{2,3})(?P<channel>d\d)"), "{plate}_{well}f{field}"
    ),
    "IN Cell": Scheme(
        _names(
            r"(?:(?P<plate>.+)_)?(?P<row>[A-Z]{1,2}) - (?P<column>\d{1,2})\((?:fld (?P<field>\d+) ?)?"
            r"(?:wv (?P<channel>.+?))?(?: ?z (?P<z>\d+))?(?: ?time (?P<time>\d+)(?: - \d+ ms)?)?\)"
        ),
        "{well}_{field}",
    ),
    "IN Cell, with underscores": Scheme(
        _names(
            r"(?:(?P<plate>.+)_)?(?P<row>[A-Z]{1,2})_(?P<column>\d{1,2})_fld_(?P<field>\d+)_wv_(?P<channel>.+?)"
            r"(?:_z_(?P<z>\d+))?(?:_time_(?P<time>\d+)(?:_\d+_ms)?)?"
        ),
        "{well}_{field}",
    ),
    "Cytation": Scheme(
        _names(
            r"(?P<well>[A-Z]{1,2}\d{1,2})_(?:\d\d|-\d)_\d_(?P<field>\d+)(?:Z(?P<z>\d+))?_(?P<channel>.+)_(?P<time>\d{3})"
        ),
        "{well}_{field}",
    ),
}


def user_scheme(pattern: str) -> Scheme:
    """From a template such as `{plate}_{well}_{field}_{channel}.tif`, or a regular expression with such groups.

    It matches the end of a path, with or without the suffix.
    """
    expression = pattern if "(?P<" in pattern else "".join(map(_piece, re.split(r"(\{[^{}]*\}|\*)", pattern)))
    try:
        compiled = re.compile(f"(?:.*/)?(?:{expression})", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--pattern {pattern} cannot be used: {error.msg}") from error
    parts = set(compiled.groupindex)
    if unknown := parts - set(_PARTS):
        raise InputError(f"--pattern has no part called {min(unknown)}. Its parts are {', '.join(_PARTS)}")
    if not parts & {"well", "row", "field"} or ("row" in parts) != ("column" in parts):
        raise InputError("--pattern needs {well}, both {row} and {column}, or {field}, to tell fields apart")
    return Scheme(compiled, "{well}_{field}")


def _piece(text: str) -> str:
    if text.startswith("{") and text.endswith("}"):
        return f"(?P<{text[1:-1]}>{_PARTS.get(text[1:-1], '')})"
    return "[^/]*?" if text == "*" else re.escape(text)
