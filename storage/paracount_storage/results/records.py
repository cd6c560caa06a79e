"""What run.json must hold, checked once as it is read, so that an edited or damaged one gets a message."""

from collections.abc import Iterator, Mapping
from typing import Any

_NUMBER = (int, float)
_DEEPEST = 20
# A list describes its items and a dictionary its members. `str` as a key stands for any key.
_ALWAYS = {"format_version": int, "paracount_version": str, "settings": {}, "files": [str], "complete": bool}
_ONCE_COUNTED = {
    "settings": {"assay": str, "inputs": [str], "model_sha256": str},
    "started": str,
    "calibration": [{"plate": str, "pixel_um": _NUMBER, "pixel_size_from": str}],
    "tiles": int,
    "seconds": _NUMBER,
}
_OPTIONAL = {
    "gaps": [str],
    "criteria": {},
    "plate_map": str,
    "text_columns": {str: [str]},
    "unmerged_shards": (int, type(None)),
    "map_columns": {str: str},
    "map_conditions": {str: str},
    "experiments": {str: str},
    "samples": [{"plate": str, "condition": str, "replicate": str}],
    "reference": str,
    "corrections": {},
}
RECORD_KEYS = frozenset(_ALWAYS)


def record_fault(record: Any) -> str | None:
    """The first thing that is wrong with it. Keys that paracount does not read may hold anything."""
    if not isinstance(record, dict) or _too_deep(record):
        return "it is not a record of a run, or is nested too deeply"
    given = {key: kind for key, kind in _OPTIONAL.items() if key in record}
    if wrong := next(_wrong_keys(record, _ALWAYS | given), None):
        return f"{wrong} has a wrong value"
    if not all(file and "\0" not in file for file in record["files"]):
        return "files has a wrong value"
    if record["complete"] and "shard" not in record:
        if "fields.csv" not in record["files"]:
            return "files does not list fields.csv"
        return missing_key(record, _ONCE_COUNTED)
    return None


def missing_key(record: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
    wrong = next(_wrong_keys(record, expected), None)
    return wrong and f"{wrong} is missing or has a wrong value"


def _too_deep(value: object, depth: int = 0) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > _DEEPEST or any(_too_deep(member, depth + 1) for member in members if not isinstance(member, str))


def _wrong_keys(value: Any, expected: Any, name: str = "") -> Iterator[str]:
    if not isinstance(value, type(expected) if isinstance(expected, list | dict) else expected):
        yield name
    elif isinstance(expected, list):
        for item in value:
            yield from _wrong_keys(item, expected[0], name)
    elif isinstance(expected, dict) and isinstance(value, dict):
        for key, kind in (dict.fromkeys(value, expected[str]) if str in expected else expected).items():
            yield from _wrong_keys(value.get(key, ...), kind, f"{name}.{key}".lstrip("."))
