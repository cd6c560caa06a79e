"""The condition, replicate and time that the names of a run's samples show, as in WT_rep1_48h or KO/2."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_START, _END, _GAP = r"(?<![^\s_/.-])", r"(?![^\s_/.-])", r"[ _-]?"
_HOURS = {"min": 1 / 60, "h": 1, "d": 24}
_TIME = (
    rf"(?P<amount>[0-9]+(?:[.,][0-9]+)?){_GAP}(?P<unit>min|h(?:pi|rs?|ours?)?|d(?:pi|ays?)?)"
    rf"|(?P<first>day|d|t){_GAP}(?P<number>[0-9]+)"
)
# In the order in which they are taken out of a name. Letters such as N2 or D10 also name strains, so a part counts only
# if samples that are otherwise alike differ in it, or if it is spelled out.
_PARTS = {
    "technical": (rf"(?:coverslip|cs|slip|tech){_GAP}[0-9]+", "coverslip|tech"),
    "replicate": (
        rf"(?:(?:bio{_GAP})?rep(?:licate|eat)?|exp(?:eriment|t)?|br|r|n|mouse|donor|run|trial){_GAP}[0-9]+|(?<=/)[0-9]{{1,2}}$",
        "rep|bio|exp",
    ),
    "time": (_TIME, r".*(?:day|hpi|dpi|hour|[0-9] ?h)"),
}
_CONTROL = re.compile(r"(?i)wt|wild[ _-]?type|parent(al)?|control|ctrl|untreated|vehicle|dmso|mock")


class SampleName(NamedTuple):
    condition: str
    replicate: str = ""
    time: str = ""


def read_names(names: Sequence[str]) -> dict[str, SampleName]:
    rests, found = {name: name for name in names}, {name: dict[str, str]() for name in names}
    for part, (expression, spelled_out) in _PARTS.items():
        matches = {name: _likeliest(expression, spelled_out, rest) for name, rest in rests.items()}
        cut = {name: _without(rests[name], match) for name, match in matches.items() if match}
        texts = {name: match[0] for name, match in matches.items() if match}
        values = {(cut[name], text.casefold()) for name, text in texts.items()}
        varies = len(values) > len(set(cut.values()))
        for name, text in texts.items():
            if varies or re.match(f"(?i){spelled_out}", text):
                rests[name], found[name][part] = cut[name], text
    return {
        name: SampleName(rests[name] or "all", found[name].get("replicate", ""), found[name].get("time", ""))
        for name in names
    }


def _likeliest(expression: str, spelled_out: str, text: str) -> re.Match[str] | None:
    matches = list(re.finditer(f"(?i){_START}(?:{expression}){_END}", text))
    return max(reversed(matches), key=lambda match: bool(re.match(f"(?i){spelled_out}", match[0])), default=None)


def _without(text: str, match: re.Match[str]) -> str:
    before, after = text[: match.start()], text[match.end() :]
    return (before + after[1:] if after else before).strip(" _/.-")


def time_values(texts: Sequence[str]) -> tuple[dict[str, float], str]:
    """Each as a number, which is NaN if it is none, and their unit. Hours and days together become hours."""
    parts = {}
    for text in texts:
        match = re.fullmatch(f"(?i){_TIME}|(?P<bare>-?[0-9]+(?:[.,][0-9]+)?)", text.strip())
        number = match and (match["amount"] or match["number"] or match["bare"])
        unit = (match["unit"] or match["first"] or "").casefold() if match else ""
        parts[text] = float(number.replace(",", ".")) if number else math.nan, "min" if unit == "min" else unit[:1]
    units = {unit for _, unit in parts.values() if unit in _HOURS}
    if len(units) < 2:
        return {text: number for text, (number, _) in parts.items()}, next(iter(units), "")
    return {text: number * _HOURS.get(unit, 1) for text, (number, unit) in parts.items()}, "h"


def likely_reference(conditions: Sequence[str]) -> str:
    """One that is named as controls are, or else the first."""

    def rank(name: str) -> int:
        return 0 if _CONTROL.fullmatch(name) else 1 if any(map(_CONTROL.fullmatch, re.split(r"[\s_/-]", name))) else 2

    return min(conditions, key=rank)


def one_spelling(texts: Sequence[str]) -> Mapping[str, str]:
    """`Rep 1`, `rep_01` and `rep1` are one replicate, and `WT` and `wt` one condition."""
    first: dict[str, str] = {}
    return {
        text: first.setdefault(re.sub(r"[\s_]|(?<![0-9.,])0+(?=[0-9])", "", text.casefold()), text) for text in texts
    }
