"""The columns of a map that tell a compound's wells apart, such as a strain or a time. Each value gets a curve."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from paracount.readouts.wells.differences import Margin, clear_differences, replicate_variance
from paracount_storage.plate_maps.columns import numbers_in, other_columns
from paracount_storage.plate_maps.words import (
    CONDITION,
    DRUG,
    IGNORE,
    INFECTED,
    SAMPLE,
    UserMeanings,
    heading_key,
    is_condition,
)
from paracount_storage.typed_tables import is_blank

_WITHIN_A_PLATE = Margin(fold=2, points=25)
# An EC50 often moves twofold from one plate to the next with nothing changed.
_BETWEEN_PLATES = Margin(fold=3, points=35)
# Replicates, days and people are what a curve is meant to be pooled over.
_BETWEEN_REPEATS = Margin(fold=8, points=50)
# Columns whose groups scatter within this factor of the least explain the results equally well.
_AS_GOOD = 1.5
_RECORD_KEEPING = re.compile(
    r"note|comment|remark|operator|user|technician|\brep\b|repl|repeat|\brun\b|date|barcode|plate|source|vol"
)
_DATE_OR_CLOCK = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}|[0-9]:[0-9]{2}")


@dataclass(frozen=True)
class Condition:
    """`labels` has each well's value, or "". Wells are matched with controls by those that divide `every` compound."""

    heading: str
    labels: pd.Series
    reason: Literal["stated", "heading", "results"]
    every: bool = True


# Gives the wells' `percent_inhibition`, `percent_viability`, `toxic`, `failed` and `time` under some conditions.
Measure = Callable[[Sequence[Condition]], pd.DataFrame]


def find_conditions(layout: pd.DataFrame, stated: UserMeanings, measure: Measure) -> list[Condition]:
    """`layout` has a row for each imaged well."""
    dosed = _dosed(layout)
    # Experiments are repeats by definition.
    skipped = [
        name for name in layout if stated.get(name, IGNORE if heading_key(name) == "experiment" else "") == IGNORE
    ]
    columns = {name: _labels(name, layout[name]) for name in other_columns(layout) if name not in skipped}
    columns = {name: labels for name, labels in columns.items() if labels[dosed].any()}
    found = []
    for name, labels in columns.items():
        if stated.get(name) == CONDITION:
            found.append(Condition(name, labels, "stated"))
        elif _is_named_condition(layout, name, labels):
            found.append(Condition(name, _filled(labels, layout), "heading"))
    while condition := _likeliest(layout, columns, found, measure):
        del columns[condition.heading]
        found = [*(other for other in found if other.heading != condition.heading), condition]
    return found


def _likeliest(
    layout: pd.DataFrame, columns: Mapping[str, pd.Series], found: Sequence[Condition], measure: Measure
) -> Condition | None:
    """Of the columns that still divide the results, the one that explains them best with the fewest values."""
    layout, dosed = layout.assign(compound=compound_names(layout, found)), _dosed(layout)
    matched = [condition.heading for condition in found if condition.every]
    dividing = [
        name
        for name, labels in columns.items()
        if (labels[dosed].groupby(layout["compound"][dosed]).nunique() > 1).any()
        or (name not in matched and _divides_controls(layout, labels))
    ]
    if not dividing:
        return None
    results = measure(found)
    findings = [finding for name in dividing if (finding := _by_results(layout, results, name, columns[name]))]
    least = min((variance for _, variance in findings), default=0)
    best = [condition for condition, variance in findings if variance <= _AS_GOOD * least]
    return min(best, key=lambda condition: (not condition.every, columns[condition.heading].nunique()), default=None)


def compound_names(layout: pd.DataFrame, conditions: Sequence[Condition]) -> pd.Series:
    """A compound that was tested under several conditions gets a name, and so a curve, for each."""
    names, dosed = layout["compound"], _dosed(layout)
    for condition in conditions:
        several = condition.labels.where(dosed).groupby(names).transform("nunique") > 1
        names = names.mask(dosed & several & (condition.labels != ""), names + " (" + condition.labels + ")")
    return names


def _dosed(layout: pd.DataFrame) -> pd.Series:
    return layout["role"].isin([SAMPLE, DRUG]) & layout["compound"].notna()


def _labels(heading: str, values: pd.Series) -> pd.Series:
    """With one spelling of each value, and the heading before a bare number."""
    spellings: dict[object, str] = {}
    texts = [text for text in values.dropna().unique() if not is_blank(text)]
    bare = {text for text in texts if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", text)}
    labels = {
        text: spellings.setdefault(float(text.replace(",", ".")), f"{heading} {text}")
        if text in bare
        else spellings.setdefault(text.casefold().replace(" ", ""), text)
        for text in texts
    }
    return values.astype(object).map(labels).astype(object).fillna("")


def _is_named_condition(layout: pd.DataFrame, heading: str, labels: pd.Series) -> bool:
    dosed = _dosed(layout) & (labels != "")
    if not is_condition(heading, layout[heading][dosed].unique()):
        return False
    if heading_key(heading).removeprefix("metadata") != CONDITION:
        return True
    # Under this heading people also restate the treatment, as in `AmB high`, which must not cut a curve into pieces.
    wells = layout[dosed]
    return bool((labels[dosed].groupby([wells["compound"], wells["concentration"].fillna(0)]).nunique() > 1).any())


def _filled(labels: pd.Series, layout: pd.DataFrame) -> pd.Series:
    """A plate's only value may be typed in just some of its wells."""
    typed = labels.where((labels != "") & layout["role"].isin([SAMPLE, DRUG, INFECTED])).groupby(layout["plate"])
    return labels.mask(typed.transform("nunique") == 1, typed.transform("first"))


def _keeps_records(heading: str, values: pd.Series) -> bool:
    """By its heading, or by values that are dates or that count from 1, as `R1` and `R2` do."""
    texts = values.dropna().unique()
    counters = [re.fullmatch(r"(\D*)0*([0-9]{1,6})", text) for text in texts]
    parts = {(match[1], int(match[2])) for match in counters if match}
    counts = all(counters) and parts == {(min(parts, default=[""])[0], n + 1) for n in range(len(parts))}
    worded = _RECORD_KEEPING.search(heading.casefold().replace("_", " "))
    return bool(worded or counts or all(map(_DATE_OR_CLOCK.search, texts)))


def _matched_controls(layout: pd.DataFrame, labels: pd.Series) -> pd.Series:
    return layout["role"].isin([INFECTED]) & labels.isin(labels[_dosed(layout)])


def _divides_controls(layout: pd.DataFrame, labels: pd.Series) -> bool:
    return bool((labels[_matched_controls(layout, labels)].groupby(layout["plate"]).nunique() > 1).any())


def _by_results(
    layout: pd.DataFrame, results: pd.DataFrame, heading: str, labels: pd.Series
) -> tuple[Condition, float] | None:
    """The column as a condition, if it divides the results, and the variance that it leaves among replicates."""
    dosed, controls = _dosed(layout) & (layout["concentration"] != 0), layout["role"].isin([INFECTED])
    records = _keeps_records(heading, layout[heading][dosed])
    on_plate = labels.where(dosed).groupby(layout["plate"]).transform("nunique") > 1
    margin = _BETWEEN_REPEATS if records else _WITHIN_A_PLATE if on_plate.any() else _BETWEEN_PLATES
    subjects = [controls, layout["compound"].where(~controls, layout["plate"]), results["time"]]
    wells = pd.DataFrame(
        {
            "series": layout.groupby(subjects, dropna=False).ngroup(),
            "dose": np.log10(layout["concentration"].where(dosed)).fillna(0),
            "control": controls,
            "group": pd.factorize(labels)[0],
        }
    )
    # Controls with a value that no sample has only show the noise.
    unmatched = controls & (records | ~_matched_controls(layout, labels))
    wells["series"] = wells["series"].mask(unmatched, -1 - wells.groupby(["series", "group"]).ngroup())
    # A plate can fail merely because two strains' controls were pooled.
    wells = wells[(dosed | controls) & (on_plate | ~results["failed"])]
    results = results.loc[wells.index]
    inhibition, viability = results[["percent_inhibition", "percent_viability"]].to_numpy(float, na_value=np.nan).T
    inhibition = np.where(results["toxic"].fillna(False), np.nan, inhibition)
    clear = [item for effects in (inhibition, viability) for item in clear_differences(wells, effects, margin).items()]
    condition, variance = Condition(heading, labels, "results"), replicate_variance(wells, inhibition)
    if any(replicated for _, replicated in clear) and not records:
        return condition, variance
    # A difference between single wells may be one stray well, so it divides only the compound that shows it.
    divided = [series for series, replicated in clear if replicated or (not records and _recurs(labels[dosed]))]
    if not divided and layout["concentration"][dosed].isna().any():
        # Steps of a dilution, with one well each, differ only as a trend.
        halves = _halves(layout, heading)[wells.index]
        usable = np.where(halves.notna() | wells["control"], inhibition, np.nan)
        divided = list(clear_differences(wells.assign(group=halves.fillna(-1)), usable, _BETWEEN_REPEATS))
    if not divided:
        return None
    chosen = layout["compound"].isin(layout["compound"][wells.index[wells["series"].isin(divided) & ~wells["control"]]])
    return (replace(condition, labels=labels.where(chosen, ""), every=False), variance) if chosen.any() else None


def _recurs(labels: pd.Series) -> bool:
    """Unlike a well's own number or barcode."""
    return bool(labels.value_counts().min() > 1)


def _halves(layout: pd.DataFrame, heading: str) -> pd.Series:
    """For compounds with no doses, whether a well has one of the higher numbers of the column."""
    numbers = layout[heading].map(numbers_in(layout[heading].dropna().unique())).astype(float)
    numbers = numbers.where(_dosed(layout) & layout["concentration"].isna())
    by_compound = numbers.groupby(layout["compound"])
    enough = numbers.notna() & (by_compound.transform("nunique") > 4)
    return (numbers > by_compound.transform("median")).astype(float).where(enough)
