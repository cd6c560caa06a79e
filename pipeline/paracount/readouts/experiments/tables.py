"""replicates.csv, conditions.csv and comparisons.csv."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.decisions import Decisions
from paracount.readouts.experiments.design import DESIGN, SHEET_TABLE, design_of, sheet_design
from paracount.readouts.experiments.names import likely_reference
from paracount.readouts.time_points import TIME
from paracount.reporting.notices import Run
from paracount_storage.errors import InputError
from paracount_storage.phrases import some

FILES = "replicates.csv", "conditions.csv", "comparisons.csv", "design.parquet"
# A condition that has not clearly changed is in stasis if its interval lies within this factor of the start.
_STASIS_FOLD = 2


@dataclass(frozen=True)
class Measures:
    """`of` adds the measures, which `captions` names, to a table of summed `counts`. `growth` is the main one."""

    counts: Sequence[str]
    captions: Mapping[str, str]
    of: Callable[[pd.DataFrame], pd.DataFrame]
    growth: str
    every_folder: bool


def experiment_tables(
    fields: pd.DataFrame, tables: Any, run: Run, decisions: Decisions, measures: Measures
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables and what to add to run.json. Both are empty if the run has no conditions."""
    made = {SHEET_TABLE: sheet_design(fields, decisions.samples)} if decisions.samples else {}
    sheet, layout = (made.get(name, tables.get(name)) for name in (SHEET_TABLE, "layout"))
    found = design_of(fields, run, sheet, layout, every_folder=measures.every_folder)
    if found is None or found[0]["condition"].isna().all():
        if decisions.reference and layout is None:
            raise InputError("--reference needs conditions. Name them in the folders, or with --pattern or --samples")
        return made, {"reference": decisions.reference} if decisions.reference else {}
    design, unit = found
    keys = DESIGN if design[TIME].notna().any() else DESIGN[:2]
    counted = fields["counted"].isin([True])
    parts = design[keys].assign(fields=counted).join(fields[list(measures.counts)].astype("Int64").where(counted))
    replicates = parts.dropna(subset="condition").groupby(keys, sort=False, dropna=False).sum(min_count=1).reset_index()
    reference = chosen_reference(
        replicates["condition"].unique().tolist(), decisions.reference, run.get("reference"), strict=layout is None
    )
    order = replicates.assign(
        other=replicates["condition"] != reference, first=pd.factorize(replicates["condition"])[0]
    )
    replicates = measures.of(
        replicates.loc[order.sort_values(["other", "first", *keys[2:]], kind="stable").index].reset_index(drop=True)
    )
    made |= {
        "design": fields[[fields.columns[0], "field"]].join(design),
        "replicates": replicates,
        "conditions": _conditions(replicates, measures, reference),
        "comparisons": _comparisons(replicates, measures, reference),
    }
    return made, {"time_unit": unit, "compared_with": reference} | (
        {"reference": decisions.reference} if decisions.reference else {}
    )


def chosen_reference(names: Sequence[str], asked: str | None, earlier: str | None, *, strict: bool = True) -> str:
    named = [name for name in names if name.casefold() == (asked or earlier or "").strip().casefold()]
    if asked and strict and not named:
        raise InputError(f"--reference {asked} is no condition. The conditions are {some(names)}")
    return named[0] if named else likely_reference(names)


def _groups(replicates: pd.DataFrame) -> dict[tuple[str, float], pd.DataFrame]:
    """By condition and time, which is 0 where there is none."""
    times = replicates[TIME].fillna(-np.inf) if TIME in replicates else np.zeros(len(replicates))
    return {key: rows.set_index("replicate") for key, rows in replicates.groupby(["condition", times], sort=False)}


def _conditions(replicates: pd.DataFrame, measures: Measures, reference: str) -> pd.DataFrame:
    grouped = replicates.groupby([name for name in ("condition", TIME) if name in replicates], sort=False, dropna=False)
    table = pd.DataFrame({"replicates": grouped["fields"].agg(lambda fields: int((fields > 0).sum()))})
    for name in measures.captions:
        table = table.assign(**{f"{name}_mean": grouped[name].mean(), f"{name}_sd": grouped[name].std()})
    table = table.reset_index()
    return (
        table.join(_growth(replicates, measures.growth, reference))
        if TIME in table and table[TIME].nunique() > 1
        else table
    )


def _growth(replicates: pd.DataFrame, measure: str, reference: str) -> pd.DataFrame:
    """Against the condition's own first time or, where one sample was fixed at the start for all, against that."""
    from paracount.readouts.experiments.statistics import Ratio, compared

    groups, start = _groups(replicates), replicates[TIME].min()
    at_start = {name: rows for (name, time), rows in groups.items() if time == start}
    common = at_start.get(reference, next(iter(at_start.values())) if len(at_start) == 1 else None)
    ratios = [
        Ratio()
        if time <= start or (base := at_start.get(name, common)) is None
        else compared(rows[measure], base[measure])
        for (name, time), rows in groups.items()
    ]
    fold, low, high = np.array([ratio[:3] for ratio in ratios], float).T
    rules = {
        "growth": low > 1,
        "killing": high < 1,
        "stasis": (low > 1 / _STASIS_FOLD) & (high < _STASIS_FOLD),
        "unclear": np.isfinite(fold),
    }
    course = pd.array(np.select(list(rules.values()), list(rules), ""), "string")
    return pd.DataFrame({"fold_over_start": fold, "fold_low": low, "fold_high": high, "course": course}).replace(
        "", None
    )


def _comparisons(replicates: pd.DataFrame, measures: Measures, reference: str) -> pd.DataFrame:
    """Holm's adjustment is over all the comparisons of one measure."""
    from paracount.readouts.experiments.statistics import Ratio, compared, holm  # Late, since SciPy is slow to load.

    groups = _groups(replicates)
    rows = [
        (name, reference, time, measure, *compared(values[measure], groups[reference, time][measure]))
        for (name, time), values in groups.items()
        for measure in measures.captions
        if name != reference and (reference, time) in groups
    ]
    types = dict.fromkeys(["condition", "reference", TIME, "measure", *Ratio._fields], "string")
    table = pd.DataFrame(rows, columns=list(types)).astype(types | dict.fromkeys([TIME, *Ratio._fields[:4]], "float64"))
    table.insert(len(types) - 1, "p_adjusted", table.groupby("measure")["p"].transform(holm).astype(float))
    return table.replace(-np.inf, np.nan) if TIME in replicates else table.drop(columns=TIME)
