"""Plates that are known by their file names alone: an instrument's, or a pattern of the user's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from paracount_storage.errors import InputError
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.layouts.assembly import Naming, PlaneFile, Site
from paracount_storage.images.names import valid_text
from paracount_storage.wells import parse_well, well_name

_PARTS = {
    "plate": r"[^/]+?",
    "well": r"[A-Za-z]{1,2}[ \-_]*[0-9]{1,3}|r[0-9]{1,2}c[0-9]{1,2}",
    "row": r"[A-Za-z]{1,2}|[0-9]{1,3}?",
    "column": r"[0-9]{1,3}",
    "field": r"[^/]+?",
    "channel": r"[^/]+?",
    "condition": r"[^/]+?",
    "replicate": r"[^/]+?",
    "z": r"[0-9]+",
    "time": r"[0-9]+",
}

_MEANINGS = {"field": "site", "z": "depth", "roi": "site"}


@dataclass(frozen=True)
class Scheme:
    """`expression` has groups from `_PARTS`. `field` and `channel` are templates for their names."""

    expression: re.Pattern[str]
    field: str
    channel: str = "{channel}"
    # Whether the resolution in the files is the sample's, and not the camera's.
    use_file_pixel_size: bool = True
    # The start of the names of files beside these that are not fields.
    calibration: tuple[str, ...] = ()

    def parts(self, text: str) -> dict[str, str] | None:
        """By name, if the text fits. A part that a template has twice is joined."""
        if not (match := self.expression.fullmatch(text)):
            return None
        parts: dict[str, str] = {}
        for group, value in match.groupdict("").items():
            key = group.partition("__")[0]
            parts[key] = "_".join(filter(None, (parts.get(key), value)))
        return None if (parts.get("well") or parts.get("row")) and not _well(parts) else parts

    def plane(self, given: Mapping[str, str], file: ImageFile, label: str) -> PlaneFile:
        parts = dict.fromkeys(_PARTS, "") | dict(given)
        well = _well(parts) if parts["well"] or parts["row"] else None
        numbers = {key: int(value) for key, value in parts.items() if value.isdecimal()}
        sample = "_".join(filter(None, (parts["condition"], parts["replicate"])))
        name = self.field.format_map(parts | {"well": well or ""}).strip("_") or sample
        is_view = parts["channel"] or parts["z"] or parts["time"]
        name = name or (label.rpartition("/")[2] if is_view else valid_text(file.stem))
        channel = self.channel.format_map(parts | (numbers if self.channel != "{channel}" else {}))
        plate = "_".join(filter(None, (parts["plate"], sample))) or label
        return PlaneFile(Site(plate, well, name, numbers.get("time")), channel, numbers.get("z"), file)

    def naming(self, example: str, parts: Mapping[str, str], rule: str) -> Naming:
        return Naming(
            valid_text(example), rule, [(text, _MEANINGS.get(key, key)) for key, text in parts.items() if text]
        )


def _well(given: Mapping[str, str]) -> str | None:
    parts = {key: given.get(key, "") for key in ("well", "row", "column")}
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
        use_file_pixel_size=False,
    ),
    "Columbus": Scheme(
        _names(r"(?P<row>\d{3})(?P<column>\d{3})-(?P<field>\d+)-(?P<time>\d{3})(?P<z>\d{3})(?P<channel>\d{3})"),
        "{row}{column}-{field}",
        "ch{channel}",
        use_file_pixel_size=False,
    ),
    "Yokogawa": Scheme(
        _names(
            r"(?P<plate>.+)_(?P<well>[A-Z]{1,2}\d\d)_T(?P<time>\d{4})F(?P<field>\d{3})L\d\dA(?P<action>\d\d)"
            r"Z(?P<z>\d{2,3})C(?P<channel>\d\d)"
        ),
        "{well}_F{field}",
        "ch{channel}",
        calibration=("DC_", "SC_"),
    ),
    "EVOS": Scheme(
        _names(
            r"(?P<plate>.+)_(?P<rendition>T?[RDM])_p(?P<time>\d+)(?:_z(?P<z>\d+))?_(?P<grid>\d+)"
            r"_(?P<well>[A-Z]{1,2}\d\d)f(?P<field>\d{2,4})(?P<channel>d\d)"
        ),
        "{plate}_{grid}_{well}f{field}",
    ),
    "ArrayScan": Scheme(
        _names(r"(?P<plate>.+)_(?P<well>[A-Z]{1,2}\d\d)f(?P<field>\d{2,3})(?P<channel>[do]\d)"),
        "{plate}_{well}f{field}",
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
            r"(?P<well>[A-Z]{1,2}\d{1,2})(?P<roi>ROI\d+)?_(?P<read>\d\d|-\d)_\d_(?P<field>\d+)(?:Z(?P<z>\d+))?"
            r"_(?P<channel>.+)_(?P<time>\d{3})"
        ),
        "{well}{roi}_{field}",
    ),
    "Cytation, with the read last": Scheme(
        _names(
            r"(?P<well>[A-Z]{1,2}\d{1,2})(?P<roi>ROI\d+)?_(?P<field>\d+)(?:Z(?P<z>\d+))?_(?P<channel>\D.*)_\d"
            r"_(?P<time>\d{3})_(?P<read>\d\d|-\d)"
        ),
        "{well}{roi}_{field}",
    ),
}


def user_scheme(pattern: str) -> Scheme:
    """From a template such as `{plate}_{well}_{field}_{channel}.tif`, or a regular expression with such groups.

    It matches the end of a path, with or without the suffix.
    """
    pieces = re.split(r"(\{[^{}]*\}|\*)", pattern)
    expression = pattern if "(?P<" in pattern else "".join(_piece(text, place) for place, text in enumerate(pieces))
    try:
        compiled = re.compile(f"(?:.*/)?(?:{expression})", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--pattern {pattern} cannot be used: {error.msg}") from error
    parts = {group.partition("__")[0] for group in compiled.groupindex}
    if unknown := parts - set(_PARTS):
        raise InputError(f"--pattern has no part called {min(unknown)}. Its parts are {', '.join(_PARTS)}")
    if not parts or ("row" in parts) != ("column" in parts):
        raise InputError(
            "--pattern needs parts such as {well}, both {row} and {column}, or {field}, to tell files apart"
        )
    return Scheme(compiled, "{well}_{field}")


def _piece(text: str, place: int) -> str:
    if text.startswith("{") and text.endswith("}"):
        return f"(?P<{text[1:-1]}__{place}>{_PARTS.get(text[1:-1], '')})"
    return "[^/]*?" if text == "*" else re.escape(text)
