"""What a reader should know first. The page and the command line say the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from paracount.plates.exclusions import specimen_column
from paracount_storage.phrases import counted, some

Level = Literal["good", "note", "warning", "problem"]
Tables = Mapping[str, pd.DataFrame]
Run = Mapping[str, Any]
_MOST_SPECIMENS = 3


@dataclass(frozen=True)
class Notice:
    level: Level
    text: str


@dataclass(frozen=True)
class Verdict:
    """`figures` are a few values by their captions. `notices` need attention, the gravest first."""

    level: Level
    headline: str
    detail: str
    figures: Mapping[str, str]
    notices: list[Notice]


def by_gravity(notices: list[Notice]) -> list[Notice]:
    return sorted(notices, key=lambda notice: ("problem", "warning", "note").index(notice.level))


def figure(value: float, digits: int = 3) -> str:
    """To significant digits, with no exponent for everyday sizes."""
    return "-" if pd.isna(value) else f"{float(f'{value:.{digits}g}'):,.10g}"


def places(table: pd.DataFrame, column: str = "well") -> str:
    """The first few of its wells or fields, under their plates or slides."""
    key = specimen_column(table)
    specimens = table[key].unique()
    listed = []
    for specimen in specimens[:_MOST_SPECIMENS]:
        names = some(table[column][table[key] == specimen].fillna("no well"), 12 if len(specimens) == 1 else 5)
        listed.append(names if names.startswith(f"{specimen}_") else f"{specimen}: {names}")
    others = len(specimens) - _MOST_SPECIMENS
    return "; ".join(listed + ([f"and more in {counted(others, f'other {key}')}"] if others > 0 else []))


def field_notices(fields: pd.DataFrame, run: Run, sized_by: str) -> list[Notice]:
    """`sized_by` names the objects from which a pixel size is estimated."""
    notices = []
    kept = fields[~fields["excluded"]]
    if len(failed := kept[kept["status"] != "ok"]):
        text = f"{len(failed):,} of {counted(len(kept), 'field')} could not be counted ({places(failed, 'field')})"
        notices.append(Notice("problem", f"{text}. The first cause: {failed['error'].iloc[0]}"))
    flagged = kept.dropna(subset="flags")
    for flag in sorted({flag for flags in flagged["flags"].unique() for flag in flags.split()}):
        own = flagged[flagged["flags"].str.contains(rf"\b{flag}\b")]
        text = f"Flagged {flag}: {len(own):,} of {counted(len(kept), 'field')} ({places(own, 'field')})."
        notices.append(Notice("warning", text))
    if sizes := [f"{entry['pixel_um']:.2g}" for entry in run["calibration"] if entry["pixel_size_from"] == "estimate"]:
        text = f"Pixel size estimated from the {sized_by}: {some(sizes, 5)} um. If you know it, give --pixel-size."
        notices.append(Notice("note", text))
    return notices
