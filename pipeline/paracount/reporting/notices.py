"""What a reader should know first. The page and the command line say the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from paracount_storage.phrases import NOT_A_PICTURE, counted, left_out_phrases, some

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
    """To significant digits, with no exponent for everyday sizes. Halves round up, as in the page's script."""
    return "-" if pd.isna(value) else f"{float(f'{value * (1 + 1e-12):.{digits}g}'):,.10g}"


def places(table: pd.DataFrame, key: str, column: str) -> str:
    """The first few of its wells or fields, under their specimens, whose column is `key`."""
    specimens = table[key].unique()
    listed = []
    for specimen in specimens[:_MOST_SPECIMENS]:
        names = some(table[column][table[key] == specimen].dropna(), 12 if len(specimens) == 1 else 5)
        listed.append(names if names.startswith(f"{specimen}_") else f"{specimen}: {names}" if names else specimen)
    others = len(specimens) - _MOST_SPECIMENS
    return "; ".join(listed + ([f"and more in {counted(others, f'other {key}')}"] if others > 0 else []))


def pixel_sizes(run: Run, *, estimated: bool = False) -> str:
    """Their range, of all plates or of those where it was `estimated`."""
    entries = [entry for entry in run["calibration"] if entry["pixel_size_from"] == "estimate" or not estimated]
    sizes = sorted(entry["pixel_um"] for entry in entries)
    return " to ".join(dict.fromkeys(map(figure, sizes[:1] + sizes[-1:])))


def field_notices(fields: pd.DataFrame, run: Run, specimen: str, flag_words: Mapping[str, str]) -> list[Notice]:
    notices = [Notice("warning", f"Not counted: {gap}.") for gap in run.get("gaps", ())]
    left_out = left_out_phrases(run.get("left_out", ()))
    notices += [
        Notice("note", f"Left out: {phrase}.") for reason, phrase in left_out.items() if reason != NOT_A_PICTURE
    ]
    kept = fields[~fields["excluded"]]
    if len(failed := kept[kept["status"] != "ok"]):
        where = places(failed, specimen, "field")
        text = f"{len(failed):,} of {counted(len(kept), 'field')} could not be counted ({where})"
        notices.append(Notice("problem", f"{text}. The first cause: {failed['error'].iloc[0]}"))
    flagged = kept.dropna(subset="flags")
    for flag in sorted({flag for flags in flagged["flags"].unique() for flag in flags.split()}):
        raised = flagged[flagged["flags"].str.contains(rf"\b{flag}\b")]
        text = f"{len(raised):,} of {counted(len(kept), 'field')} {flag_words.get(flag, flag)}"
        notices.append(Notice("warning", f"{text} ({places(raised, specimen, 'field')})."))
    return notices
