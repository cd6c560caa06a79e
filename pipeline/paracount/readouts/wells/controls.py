"""Each plate's controls: how well they separate, and the other wells measured against them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.gradients import gradients
from paracount_kernels.backend import Array
from paracount_storage.plate_maps.words import DRUG, EMPTY, INFECTED, SAMPLE, UNINFECTED

GOOD, MARGINAL, FAILED, UNCHECKED = "good", "marginal", "failed", "unchecked"
GOOD_Z_PRIME = 0.5
MAD_TO_SD = 1.4826


def against_controls(
    wells: pd.DataFrame, conditions: Sequence[pd.Series], criteria: Criteria
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The normalised wells, and the table of plates. `conditions` are columns that give each well's value, or "".

    A plate with controls for several conditions is as good as the weakest set, which `controls_of` names.
    """
    sets: list[dict[str, Any]] = []
    set_of = pd.Series(0, wells.index)
    for plate, plate_wells in wells.groupby("plate", sort=False):
        for label, members, controlled in _control_sets(plate_wells, conditions):
            set_of[members.index] = len(sets)
            tested = members["role"].isin([SAMPLE]).any()
            sets.append({"plate": plate, **_plate_row(controlled, criteria), "controls_of": label, "tested": tested})
    table = pd.DataFrame(sets).astype(
        dict.fromkeys(["plate", "quality", "cleared_control", "patterns", "controls_of"], "string")
    )
    ranks = table.assign(rank=table["quality"].map([FAILED, UNCHECKED, MARGINAL, GOOD].index))
    weakest = ranks.sort_values(["tested", "rank", "z_prime"], ascending=[False, True, True]).drop_duplicates("plate")
    plates = table.loc[weakest.index.sort_values()].drop(columns="tested").reset_index(drop=True)
    plates["wells"] = plates["plate"].map((wells["fields"] > 0).groupby(wells["plate"]).sum()).astype(int)
    scales = table.loc[set_of].set_index(wells.index)
    scales["quality"] = wells["plate"].map(plates.set_index("plate")["quality"])
    unused = ["controls_of"] if plates["controls_of"].isna().all() else []
    return _normalised(wells, scales, criteria), plates.drop(columns=unused)


def _control_sets(
    wells: pd.DataFrame, conditions: Sequence[pd.Series]
) -> Iterator[tuple[str | None, pd.DataFrame, pd.DataFrame]]:
    """Of one plate, each condition's name, its wells, and its wells with the controls that serve them."""
    infected, samples = wells["role"].isin([INFECTED]), wells["role"].isin([SAMPLE])
    columns = [labels[wells.index] for labels in conditions]
    columns = [each for each in columns if each[infected].nunique() > 1 and each[samples].isin(each[infected]).any()]
    if not columns:
        yield None, wells, wells
        return
    for values, members in wells.groupby(columns, sort=False):
        chosen = ~wells["role"].isin([INFECTED, UNINFECTED, DRUG]) & wells.index.isin(members.index)
        for role in (INFECTED, UNINFECTED, DRUG):
            controls = wells["role"].isin([role])
            for labels, value in zip(columns, values, strict=True):
                # Its own controls, else those that name no condition, else any.
                choices = (controls & (labels == value), controls & (labels == ""))
                controls = next((choice for choice in choices if choice.any()), controls)
            chosen |= controls
        yield ", ".join(filter(None, values)) or "others", members, wells[chosen]


def _plate_row(wells: pd.DataFrame, criteria: Criteria) -> dict[str, Any]:
    counted = wells[wells["fields"] > 0]
    by_role = {role: counted[counted["role"] == role] for role in (INFECTED, UNINFECTED, DRUG)}
    # Of a reference drug in a dilution series, only the top dose stands for a cure.
    top_doses = by_role[DRUG].groupby("compound", dropna=False)["concentration"].transform("max")
    by_role[DRUG] = by_role[DRUG][~(by_role[DRUG]["concentration"] < top_doses)]
    values = {role: members[criteria.measure].dropna().to_numpy(float) for role, members in by_role.items()}
    cleared = max((UNINFECTED, DRUG), key=lambda role: min(len(values[role]), 2))
    row: dict[str, Any] = {"wells": len(counted), "cleared_control": cleared if len(values[cleared]) else None}
    row |= separation(values[INFECTED], values[cleared])
    for role, name in ((INFECTED, "infected"), (UNINFECTED, "uninfected"), (DRUG, "drug")):
        mean, sd = _mean_and_sd(values[role])
        row |= {f"{name}_wells": len(values[role]), f"{name}_mean": mean, f"{name}_sd": sd}
    hosts, infected = by_role[UNINFECTED][["hosts", "infected_hosts"]].sum()
    row |= {
        "cleared_mean": _mean_and_sd(values[cleared])[0],
        "control_hosts_per_field": _mean_and_sd(by_role[INFECTED]["hosts_per_field"].to_numpy(float))[0],
        "false_infection_percent": 100 * infected / hosts if hosts else math.nan,
    }
    return {"quality": _quality(row, criteria), **row, **gradients(wells, criteria.measure)}


def _mean_and_sd(values: Array) -> tuple[float, float]:
    return values.mean() if len(values) else math.nan, values.std(ddof=1) if len(values) > 1 else math.nan


def separation(infected: Array, cleared: Array) -> dict[str, float]:
    """Each figure needs two wells of each control."""
    if min(len(infected), len(cleared)) < 2:
        return dict.fromkeys(("z_prime", "robust_z_prime", "ssmd"), math.nan)
    gap, sds = infected.mean() - cleared.mean(), (infected.std(ddof=1), cleared.std(ddof=1))
    robust_gap = np.median(infected) - np.median(cleared)
    mads = [MAD_TO_SD * np.median(np.abs(values - np.median(values))) for values in (infected, cleared)]
    return {
        "z_prime": 1 - 3 * sum(sds) / abs(gap) if gap else math.nan,
        # Cleared wells often tie at 0. If infected wells tie too, the MAD says nothing of their spread.
        "robust_z_prime": 1 - 3 * sum(mads) / abs(robust_gap) if robust_gap and mads[0] else math.nan,
        "ssmd": gap / math.hypot(*sds) if any(sds) else math.nan,
    }


def _quality(plate: dict[str, Any], criteria: Criteria) -> str:
    if plate["infected_mean"] <= np.nan_to_num(plate["cleared_mean"]):
        return FAILED
    if math.isnan(plate["z_prime"]):
        return UNCHECKED
    # One stray control well should not void a plate whose robust Z' holds.
    if np.fmax(plate["z_prime"], plate["robust_z_prime"]) < criteria.min_z_prime:
        return FAILED
    return GOOD if plate["z_prime"] >= GOOD_Z_PRIME else MARGINAL


def _normalised(wells: pd.DataFrame, plate: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """`plate` has the figures of each well's controls. With no cleared control, a cure is taken to be 0."""
    window = plate["infected_mean"] - plate["cleared_mean"].fillna(0)
    holds_cells = (wells["role"] != EMPTY).fillna(True)
    inhibition = (100 * (plate["infected_mean"] - wells[criteria.measure]) / window).where((window > 0) & holds_cells)
    control_hosts = plate["control_hosts_per_field"]
    viability = (100 * wells["hosts_per_field"] / control_hosts).where((control_hosts > 0) & holds_cells)
    toxic = (viability < criteria.min_viability).astype("boolean").where(viability.notna())
    judged = (wells["role"] == SAMPLE).fillna(False) & (plate["quality"] != FAILED) & viability.notna()
    judged &= inhibition.notna() | toxic.fillna(False)
    hit = ((inhibition >= criteria.min_inhibition) & ~toxic).where(judged)
    return wells.assign(percent_inhibition=inhibition, percent_viability=viability, toxic=toxic, hit=hit)
