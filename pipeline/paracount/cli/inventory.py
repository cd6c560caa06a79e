"""What `inspect` and `ingest` print."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from paracount_storage.phrases import counted, left_out_phrases, some

_MOST_PLATES, _MOST_PROBLEMS, _MOST_NAMINGS = 12, 12, 8


def inventory(summary: Mapping[str, Any]) -> str:
    plates = defaultdict(list)
    for field in summary["fields"]:
        plates[field["plate"]].append(field)
    lines = [line for name, fields in list(plates.items())[:_MOST_PLATES] for line in _plate_lines(name, fields)]
    if len(plates) > _MOST_PLATES:
        lines.append(f"... and {len(plates) - _MOST_PLATES} more plates or slides")
    causes = [(row["plate"], row["field"], "; ".join(row["problems"])) for row in summary["fields"] if row["problems"]]
    lines += _naming_lines(summary["namings"])
    lines += [f"Left out: {phrase}" for phrase in left_out_phrases(summary["left_out"]).values()]
    lines += problem_lines(summary["gaps"], causes) or ["Nothing is known to be missing."]
    if summary["command"]:
        lines += ["To count:", f"  {summary['command']}"]
    return "\n".join(lines)


def _naming_lines(namings: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = ["How the names were read:"] if namings else []
    for naming in namings[:_MOST_NAMINGS]:
        parts = ", ".join(f"{part['text']} = {part['meaning']}" for part in naming["parts"])
        rule = "" if naming["rule"] in ("name", "index") else f" ({naming['rule']})"
        lines.append(f"  {naming['example']}{rule}: {parts or 'an index of its files'}")
    return lines


def problem_lines(gaps: Sequence[str], causes: Sequence[tuple[str, str, str]]) -> list[str]:
    """`causes` has a plate, a field and what is wrong with it."""
    lines = [f"Missing: {gap}" for gap in gaps]
    if causes:
        lines.append(f"{counted(len(causes), 'field')} cannot be read in full:")
        lines += [f"  {plate} {field}: {cause}" for plate, field, cause in causes[:_MOST_PROBLEMS]]
    if len(causes) > _MOST_PROBLEMS:
        lines.append(f"  ... and {len(causes) - _MOST_PROBLEMS} more; `paracount inspect --json` lists them")
    return lines


def _plate_lines(name: str, fields: list[Mapping[str, Any]]) -> list[str]:
    wells = Counter(field["well"] for field in fields if field["well"])
    sized = [field for field in fields if field["shape"]]
    facts = {
        "wells": wells and f"{len(wells)}: {some(wells)}",
        "fields a well": _span(wells.values()),
        "channels": ", ".join(dict.fromkeys(channel for field in fields for channel in field["channels"])),
        "size": some((f"{field['shape'][1]} x {field['shape'][0]} px" for field in sized), 3),
        "planes in depth": any(field["depths"] > 1 for field in sized) and _span(field["depths"] for field in sized),
        "pixel size": some((f"{field['pixel_um']:.4g} um" if field["pixel_um"] else "unknown" for field in sized), 3),
    }
    return [f"{name}: {counted(len(fields), 'field')}", *(f"  {key:16}{text}" for key, text in facts.items() if text)]


def _span(numbers: Iterable[int]) -> str:
    ordered = sorted(set(numbers))
    return " to ".join(map(str, dict.fromkeys(ordered[:1] + ordered[-1:])))
