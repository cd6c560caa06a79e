"""Each compound over all its wells and plates: potency, toxicity and the call."""

from typing import Any

import numpy as np
import pandas as pd

from paracount.plates.controls import FAILED
from paracount.plates.criteria import Criteria
from paracount.plates.potency import Estimate, Potency, potency, selectivity
from paracount.plates.time_points import TIME
from paracount_kernels.backend import Array
from paracount_storage.map_words import DRUG, SAMPLE

_FEWEST_DOSES_IN_A_SERIES = 3


def dosed_wells(wells: pd.DataFrame, plates: pd.DataFrame) -> pd.DataFrame:
    """The wells that speak for a compound: its samples or, if it is only a control, those wells.

    `used` is false where a well has no counts, no control to compare with, or a failed plate.
    """
    named = wells[wells["compound"].notna() & wells["role"].isin([SAMPLE, DRUG])]
    named = named[(named["role"] == SAMPLE) | ~named["compound"].isin(named["compound"][named["role"] == SAMPLE])]
    failed = plates["plate"][plates["quality"] == FAILED]
    return named.assign(used=named["percent_viability"].notna() & ~named["plate"].isin(failed))


def compound_table(wells: pd.DataFrame, plates: pd.DataFrame, criteria: Criteria, *, timed: bool) -> pd.DataFrame:
    """Time points are no replicates, so in a `timed` series a compound has a row for each."""
    if not timed:
        return _pooled(wells, plates, criteria)
    tables = [_pooled(own, plates, criteria).assign(**{TIME: time}) for time, own in wells.groupby(TIME, dropna=False)]
    table = pd.concat(tables, ignore_index=True)
    table.insert(1, TIME, table.pop(TIME).astype("Int64"))
    return table


def _pooled(wells: pd.DataFrame, plates: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    dosed = dosed_wells(wells, plates)
    used = dosed[dosed["used"] & (dosed["concentration"] != 0)]
    # Where the hosts died, fewer parasites say nothing of the compound's effect on parasites.
    used = used.assign(percent_inhibition=used["percent_inhibition"].mask(used["toxic"].astype(bool)))
    means = used.groupby(["compound", "concentration"], dropna=False)[
        ["percent_inhibition", "percent_viability"]
    ].mean()
    tolerated = means["percent_inhibition"].where(means["percent_viability"] >= criteria.min_viability)
    grouped = used.groupby("compound")
    table = dosed.groupby("compound", sort=False)[["role", "unit"]].first()
    table = table.assign(
        wells=grouped.size().reindex(table.index, fill_value=0),
        plates=grouped["plate"].nunique().reindex(table.index, fill_value=0),
        doses=grouped["concentration"].nunique().reindex(table.index, fill_value=0),
        top_dose=grouped["concentration"].max(),
        max_inhibition=tolerated.groupby("compound").max(),
        min_viability=means["percent_viability"].groupby("compound").min(),
    )
    table = table.join(_potencies(used, table.index[table["doses"] >= _FEWEST_DOSES_IN_A_SERIES]))
    call = _calls(table, criteria)
    table.insert(0, "call", call)
    table.insert(1, "hit", (call == "hit").astype("boolean"))
    return table.reset_index()


def _potencies(used: pd.DataFrame, series: pd.Index) -> pd.DataFrame:
    doses, inhibition, viability = used[["concentration", "percent_inhibition", "percent_viability"]].to_numpy(float).T
    rows_of: dict[str, Array] = used.groupby("compound").indices
    fits = [
        _columns(potency(doses[rows], inhibition[rows]), potency(doses[rows], 100 - viability[rows]))
        for rows in (rows_of[compound] for compound in series)
    ]
    types = {name: "string" if name.endswith("relation") else float for name in _columns(Potency(), Potency())}
    return pd.DataFrame(fits, series, list(types)).astype(types)


def _columns(activity: Potency, toxicity: Potency) -> dict[str, Any]:
    def estimate(name: str, own: Estimate) -> dict[str, Any]:
        return {name: own.value, f"{name}_relation": own.relation, f"{name}_low": own.low, f"{name}_high": own.high}

    def shape(name: str, own: Potency) -> dict[str, float]:
        values = (own.curve.start, own.curve.end, own.curve.slope) if own.curve else (np.nan,) * 3
        return dict(zip((f"{name}_start", f"{name}_end", f"{name}_slope"), values, strict=True))

    index = selectivity(toxicity.half, activity.half)
    return {
        **estimate("ec50", activity.half),
        **estimate("ec90", activity.ninety),
        **estimate("cc50", toxicity.half),
        "selectivity_index": index.value,
        "selectivity_relation": index.relation,
        "ec50_absolute": activity.absolute,
        **shape("ec50", activity),
        **shape("cc50", toxicity),
    }


def _calls(table: pd.DataFrame, criteria: Criteria) -> pd.Series:
    # A stray dose above 50% does not outweigh a curve that stays below it.
    stray = table["ec50_relation"].isin([">"]) & (table["max_inhibition"] >= 50)
    active = (table["max_inhibition"] >= criteria.min_inhibition) & ~stray
    narrow = table["selectivity_relation"].isin(["=", "<"]) & (table["selectivity_index"] < criteria.min_selectivity)
    rules = {
        "control": table["role"] == DRUG,
        "hit": active & ~narrow,
        "toxic": active | (table["min_viability"] < criteria.min_viability),
        "inactive": table["max_inhibition"].notna(),
    }
    calls = np.select([rule.to_numpy(bool) for rule in rules.values()], list(rules), "")
    return pd.Series(calls, table.index, "string").replace("", None)
