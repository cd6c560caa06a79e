"""Each compound over all its wells and plates: potency, toxicity and the call."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.time_points import TIME
from paracount.readouts.wells.controls import FAILED
from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.estimates import Estimate, selectivity
from paracount.readouts.wells.experiments import EXPERIMENT, over_experiments
from paracount.readouts.wells.potency import USUAL_CONTROL_SD, Potency, potency
from paracount.readouts.wells.qualities import Remark
from paracount_kernels.backend import Array
from paracount_storage.plate_maps.words import DRUG, INFECTED, SAMPLE

_FEWEST_DOSES_IN_A_SERIES = 3
_MEASURES = ["percent_inhibition", "percent_viability"]


def dosed_wells(wells: pd.DataFrame, plates: pd.DataFrame) -> pd.DataFrame:
    """The wells that speak for a compound: its samples or, if it is only a control, those wells.

    `used` is false where a well has no counts, no control to compare with, or a failed plate.
    """
    named = wells[wells["compound"].notna() & wells["role"].isin([SAMPLE, DRUG])]
    named = named[(named["role"] == SAMPLE) | ~named["compound"].isin(named["compound"][named["role"] == SAMPLE])]
    failed = plates["plate"][plates["quality"] == FAILED]
    return named.assign(used=named["percent_viability"].notna() & ~named["plate"].isin(failed))


def compound_tables(
    wells: pd.DataFrame, plates: pd.DataFrame, criteria: Criteria, *, timed: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By compound, and by compound and experiment. Time points are no replicates, so each has rows of its own."""
    both = []
    for time, members in wells.groupby(TIME, dropna=False) if timed and len(wells) else [(None, wells)]:
        each = potency_by(EXPERIMENT, members, plates, criteria)
        table = over_experiments(each)
        call = _calls(table, criteria)
        both.append(
            [
                part.assign(**{TIME: time}) if timed else part
                for part in (table.assign(call=call, hit=call.isin(["hit"]).astype("boolean").mask(call.isna())), each)
            ]
        )
    compounds, each = (pd.concat(parts, ignore_index=True) for parts in zip(*both, strict=True))
    for table in (compounds, each) if timed else ():
        table.insert(1, TIME, table.pop(TIME).astype("Int64"))
    return compounds, each


def potency_by(column: str, wells: pd.DataFrame, plates: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """A row for each compound and value of the column, from those wells alone."""
    # Whether a compound is a sample or only a control is a matter of all its wells.
    wells = wells[wells["role"].isin([INFECTED]) | wells.index.isin(dosed_wells(wells, plates).index)]
    groups = list(wells.groupby(column, sort=False)) or [(None, wells)]
    parts = [_untimed_table(members, plates, criteria).assign(**{column: name}) for name, members in groups]
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    table.insert(1, column, table.pop(column).astype("string"))
    return table


def _untimed_table(wells: pd.DataFrame, plates: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    dosed = dosed_wells(wells, plates)
    used = dosed[dosed["used"] & (dosed["concentration"] != 0)]
    # Where the hosts died, fewer parasites say nothing of the compound's effect on parasites.
    used = used.assign(percent_inhibition=used["percent_inhibition"].mask(used["toxic"].astype(bool)))
    fits, kept = _potencies(used, wells[wells["role"].isin([INFECTED])])
    means = kept.groupby(["compound", "concentration"], dropna=False)[_MEASURES].mean()
    active = kept["percent_inhibition"] >= criteria.min_inhibition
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
        active_wells=active.groupby(kept["compound"]).sum().reindex(table.index, fill_value=0),
    ).join(fits)
    call = _calls(table, criteria)
    table.insert(0, "call", call)
    table.insert(1, "hit", (call == "hit").astype("boolean"))
    return table.reset_index()


def _potencies(used: pd.DataFrame, controls: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each dilution series, and the wells again, without the values that their curves set aside."""
    doses, inhibition, viability = used[["concentration", *_MEASURES]].to_numpy(float).T.copy()
    control_sds = controls.groupby("plate")[_MEASURES].std().reindex(used["plate"]).fillna(USUAL_CONTROL_SD)
    variances = control_sds.to_numpy(float) ** 2
    places = (used["plate"] + ":" + used["well"].fillna("")).to_numpy()
    grouped = used.groupby("compound")
    rows_of: dict[str, Array] = grouped.indices
    series = grouped["concentration"].nunique().loc[lambda count: count >= _FEWEST_DOSES_IN_A_SERIES].index
    fits = []
    for rows in (rows_of[compound] for compound in series):
        inhibition_sd, viability_sd = np.sqrt(variances[rows].mean(axis=0))
        toxicity = potency(doses[rows], 100 - viability[rows], viability_sd)
        # A well with the wrong number of hosts was not treated as the map says.
        viability[rows[toxicity.set_aside]] = inhibition[rows[toxicity.set_aside]] = np.nan
        activity = potency(doses[rows], inhibition[rows], inhibition_sd)
        inhibition[rows[activity.set_aside]] = np.nan
        if toxicity.remark is Remark.INACTIVE and len(activity.set_aside):
            # Hosts that survive a dose which may never have reached them show no safety.
            tested = np.delete(doses[rows], np.union1d(activity.set_aside, toxicity.set_aside))
            toxicity = replace(toxicity, half=Estimate(np.nanmax(tested), ">"))
        fits.append(_columns(activity, toxicity, places[rows]))
    names = _columns(Potency(Remark.FEW_DOSES), Potency(Remark.FEW_DOSES), places)
    types = {name: "string" if name.endswith(("relation", "quality", "remark", "aside")) else float for name in names}
    kept = used.assign(percent_inhibition=inhibition, percent_viability=viability)
    return pd.DataFrame(fits, series, list(types)).astype(types), kept


def _columns(activity: Potency, toxicity: Potency, places: Array) -> dict[str, Any]:
    def estimate(name: str, found: Estimate) -> dict[str, Any]:
        limits = {f"{name}_low": found.low, f"{name}_high": found.high}
        return {name: found.value, f"{name}_relation": found.relation, **limits}

    def curve(name: str, found: Potency) -> dict[str, Any]:
        shape = {part: getattr(found.curve, part, np.nan) for part in ("start", "end", "slope")}
        judged = {"quality": found.remark.quality, "remark": found.remark.value}
        set_aside = {"set_aside": "; ".join(places[found.set_aside]) or None}
        return {f"{name}_{part}": value for part, value in (shape | judged | set_aside).items()}

    index = selectivity(toxicity.half, activity.half)
    return {
        **estimate("ec50", activity.half),
        **estimate("ec90", activity.ninety),
        # Whoever reads only the bound of a range gets its less favourable end.
        **estimate("cc50", toxicity.half.as_lower_bound()),
        "selectivity_index": index.value,
        "selectivity_relation": index.relation,
        "selectivity_low": index.low,
        "selectivity_high": index.high,
        "ec50_absolute": activity.absolute,
        **curve("ec50", activity),
        **curve("cc50", toxicity),
    }


def _calls(table: pd.DataFrame, criteria: Criteria) -> pd.Series:
    # A stray dose above 50% does not outweigh a curve that stays below it.
    stray = table["ec50_remark"].isin([Remark.INACTIVE]) & (table["max_inhibition"] >= 50)
    unclear = table["ec50_remark"].isin([Remark.CONFLICTING, Remark.FALLING])
    active = (table["max_inhibition"] >= criteria.min_inhibition) & ~stray & ~unclear
    # A range is judged by its middle. A lower bound alone never shows that the window is narrow.
    middle = np.sqrt(table["selectivity_low"] * table["selectivity_high"])
    narrow = (
        table["selectivity_index"].mask(table["selectivity_relation"].isin([">"]), middle) < criteria.min_selectivity
    )
    rules = {
        "control": table["role"] == DRUG,
        "hit": active & ~narrow,
        "toxic": active | (table["min_viability"] < criteria.min_viability),
        "inconclusive": unclear,
        "inactive": table["max_inhibition"].notna(),
    }
    calls = np.select([rule.to_numpy(bool) for rule in rules.values()], list(rules), "")
    return pd.Series(calls, table.index, "string").replace("", None)
