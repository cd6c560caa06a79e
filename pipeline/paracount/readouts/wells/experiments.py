"""Potency over several experiments. Each is fitted alone, since an EC50 moves more by day than its wells show."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from paracount.readouts.experiments.statistics import compared, mean_with_interval
from paracount.readouts.experiments.tables import chosen_reference
from paracount.readouts.time_points import TIME
from paracount.readouts.wells.estimates import Estimate, between, selectivity
from paracount.readouts.wells.qualities import Remark
from paracount_storage.plate_maps.words import IGNORE, UserMeanings, heading_key

EXPERIMENT = "experiment"
_HEADINGS = EXPERIMENT, "biologicalreplicate", "bioreplicate", "biorep", "date"
_MOLAR = {"pM": 1e-12, "nM": 1e-9, "uM": 1e-6, "mM": 1e-3, "M": 1.0}
# The columns of a figure's value, and the start of those of its relation and interval.
_ESTIMATES = {"ec50": "ec50", "ec90": "ec90", "cc50": "cc50", "selectivity_index": "selectivity"}
_SUMMED, _AVERAGED = ["wells", "plates", "active_wells"], ["max_inhibition", "min_viability"]


def experiment_heading(headings: Sequence[str], stated: UserMeanings) -> str | None:
    keyed = {heading_key(name).removeprefix("metadata"): name for name in headings if stated.get(name) != IGNORE}
    return next((keyed[key] for key in _HEADINGS if key in keyed), None)


def _estimate(row: pd.Series, value: str) -> Estimate:
    relation, low, high = (row[f"{_ESTIMATES[value]}_{part}"] for part in ("relation", "low", "high"))
    return Estimate() if pd.isna(relation) else Estimate(row[value], relation, low, high)


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    """With a t interval. If any is only a bound or a range, so is their mean."""
    if len(known := [one for one in estimates if one.relation]) < 2:
        return known[0] if known else Estimate()
    if all(one.relation == "=" for one in known):
        value, low, high = np.exp(mean_with_interval(np.log([one.value for one in known])))
        return Estimate(value, "=", low, high)
    low, high = (math.prod(ends) ** (1 / len(known)) for ends in zip(*(one.limits for one in known), strict=True))
    return between(low, high)


def over_experiments(potency: pd.DataFrame) -> pd.DataFrame:
    """A row for each compound of one time point. Calls are left as the first experiment's."""
    tested = potency[potency["wells"] > 0]
    table = pd.concat([tested, potency]).drop_duplicates("compound").set_index("compound").drop(columns=EXPERIMENT)
    table, grouped = table.loc[potency["compound"].unique()], tested.groupby("compound")
    table[_SUMMED] = grouped[_SUMMED].sum().reindex(table.index, fill_value=0)
    table[_AVERAGED], table["top_dose"] = grouped[_AVERAGED].mean(), grouped["top_dose"].max()
    table["doses"] = grouped["doses"].max().reindex(table.index, fill_value=0)
    fitted = tested.dropna(subset="ec50_remark")
    repeated = fitted[
        fitted.duplicated("compound", keep=False) | fitted["compound"].isin(table.index[table["ec50_remark"].isna()])
    ]
    merged = pd.DataFrame.from_dict({name: _merged(rows) for name, rows in repeated.groupby("compound")}, "index")
    for name in merged:
        table.loc[merged.index, name] = merged[name].astype(table[name].dtype)
    exact = tested[tested["ec50_relation"].isin(["="])]
    logarithms = np.log10(exact["ec50"]).groupby(exact["compound"])
    is_exact = table["ec50_relation"].isin(["="])
    return table.assign(
        experiments=grouped.size().reindex(table.index, fill_value=0),
        pec50=-np.log10(table["ec50"] * table["unit"].map(_MOLAR).astype(float)).where(is_exact),
        pec50_sd=logarithms.std().reindex(table.index).where(is_exact),
        ec50_spread=10 ** (logarithms.max() - logarithms.min()).where(logarithms.size() > 1),
    ).reset_index()


def _merged(rows: pd.DataFrame) -> dict[str, object]:
    merged: dict[str, object] = {"ec50_absolute": math.exp(np.log(rows["ec50_absolute"]).mean(skipna=False))}
    each = [row for _, row in rows.iterrows()]
    for value, name in _ESTIMATES.items():
        mean = geometric_mean([_estimate(row, value) for row in each])
        mean = mean if name.startswith("ec") else mean.as_lower_bound()
        merged |= {
            value: mean.value,
            f"{name}_relation": mean.relation,
            f"{name}_low": mean.low,
            f"{name}_high": mean.high,
        }
    for curve in ("ec50", "cc50"):
        remarks = [Remark(remark) for remark in rows[f"{curve}_remark"]]
        # The commonest, and of equals the first that says something is wrong.
        remark = max(remarks, key=lambda one: (remarks.count(one), one not in (Remark.COMPLETE, Remark.INACTIVE)))
        merged |= {f"{curve}_{part}": rows[f"{curve}_{part}"].mean() for part in ("start", "end", "slope")}
        set_aside = "; ".join(rows[f"{curve}_set_aside"].dropna()) or None
        merged |= {f"{curve}_quality": remark.quality, f"{curve}_remark": remark.value, f"{curve}_set_aside": set_aside}
    return merged


def with_shifts(
    compounds: pd.DataFrame, potency: pd.DataFrame, drugs: pd.Series, reference: str | None
) -> pd.DataFrame:
    """How many times a compound's EC50 is that in the reference strain. `drugs` gives each name without its strain."""
    compounds = compounds.assign(drug=compounds["compound"].map(drugs).astype("string"))
    exact, keys = potency[potency["ec50_relation"].isin(["="])], [name for name in ("drug", TIME) if name in compounds]
    shifts = {}
    for _, rows in compounds.dropna(subset="ec50_relation").groupby(keys):
        strains = {
            name.removeprefix(drug).strip(" ()"): row for row, name, drug in rows[["compound", "drug"]].itertuples()
        }
        base = rows.loc[strains[name := chosen_reference(list(strains), None, reference)]]
        for row, other in rows.drop(base.name).iterrows():
            shift = selectivity(_estimate(other, "ec50"), _estimate(base, "ec50"))
            days = [_by_experiment(exact, one) for one in (other, base)]
            if shift.relation == "=" and min(map(len, days)) > 1:
                ratio = compared(*days)
                shift = Estimate(ratio.ratio, "=", ratio.ratio_low, ratio.ratio_high)
            shifts[row] = name, shift.value, shift.relation, shift.low, shift.high
    types = {
        "shift_from": "string",
        "shift": float,
        "shift_relation": "string",
        "shift_low": float,
        "shift_high": float,
    }
    return compounds.join(pd.DataFrame(shifts.values(), list(shifts), list(types)).astype(types))


def _by_experiment(potency: pd.DataFrame, compound: pd.Series) -> pd.Series:
    rows = potency[potency["compound"] == compound["compound"]]
    return (rows[rows[TIME] == compound[TIME]] if TIME in rows else rows).set_index(EXPERIMENT)["ec50"]
