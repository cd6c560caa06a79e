"""Whether groups of wells that would be pooled have clearly different results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

# The chance that noise alone makes a column of a map look as if it mattered.
_FALSE_ALARMS = 0.001
_LEAST_SD_POINTS = 2
_FEWEST_DOSES_IN_A_SERIES = 3
# Values that are more numerous than this among one compound's wells are names of wells, not of groups.
_MOST_GROUPS = 16
_WIDEST_GAP_DECADES = 1.01
_CELL = ["series", "group", "dose"]


@dataclass(frozen=True)
class Margin:
    """The least difference that matters: as a shift of a curve along its doses, or in points at every dose."""

    fold: float
    points: float


def clear_differences(wells: pd.DataFrame, margin: Margin) -> pd.Series:
    """By each series in which two groups clearly differ, whether that rests on more than one well of each.

    `wells` has the `series` that a well would be pooled in, its `group`, its `dose` as a logarithm, its `effect` in
    percent, and whether it is a `control`.
    """
    wells = wells.dropna(subset="effect")
    variance = replicate_variance(wells)
    wells = wells[wells.groupby("series")["group"].transform("nunique").between(2, _MOST_GROUPS)]
    if wells.empty:
        return pd.Series(dtype=bool)
    pairs = _compared(_brackets(wells), variance)
    series = pairs["series_doses"] >= _FEWEST_DOSES_IN_A_SERIES
    size = pairs["total"].abs()
    large = (size / pairs["doses"] >= margin.points) | (series & (size * pairs["step"] >= 100 * np.log10(margin.fold)))
    certain = size >= -ndtri(_FALSE_ALARMS / 2 / max(len(pairs), 1)) * np.sqrt(pairs["variance"])
    # A stray well is no second curve, so a series must still differ without the dose at which it differs most.
    rest = size - pairs["highest"].where(pairs["total"] > 0, -pairs["lowest"])
    broad = (pairs["doses"] >= _FEWEST_DOSES_IN_A_SERIES) & (
        rest >= np.maximum(size / 4, 2 * np.sqrt(pairs["variance"]))
    )
    # Two wells have their mean as their median, so one stray well must not be enough there either.
    replicated = series | ((pairs["wells"] > 1) & pairs["apart"])
    clear = large & certain & (broad | (~series & (replicated | (pairs["wells"] == 1) & (size >= 50))))
    return replicated[clear].groupby("series").any()


def replicate_variance(wells: pd.DataFrame) -> float:
    """Cured wells hardly vary, so it is at least that of the controls."""
    cells = (
        wells.dropna(subset="effect")
        .groupby(_CELL)
        .agg(variance=("effect", "var"), size=("effect", "size"), control=("control", "all"))
    )
    pooled = [
        np.average(part["variance"], weights=part["size"] - 1)
        for part in (cells.dropna(), cells[cells["control"]].dropna())
        if len(part)
    ]
    return float(max([_LEAST_SD_POINTS**2, *pooled])) if pooled else 10.0**2


def _brackets(wells: pd.DataFrame) -> pd.DataFrame:
    """Each group's effect at every dose of its series: between its neighbours', where it lacks that dose."""
    cells = wells.groupby(_CELL)["effect"].agg(["median", "size", "min", "max"]).reset_index()
    doses = cells[["series", "dose"]].drop_duplicates()
    by_series = doses.groupby("series")["dose"]
    count = by_series.transform("size")
    doses = doses.assign(
        series_doses=count, step=(by_series.transform("max") - by_series.transform("min")) / (count - 1)
    )
    grid = doses.merge(cells[["series", "group"]].drop_duplicates()).merge(cells.assign(at=cells["dose"]), how="left")
    grid = grid.sort_values(_CELL)
    measured = grid.groupby(["series", "group"])[["median", "size", "at"]]
    below, above = measured.ffill(), measured.bfill()
    grid = grid.assign(
        low=np.minimum(below["median"], above["median"]),
        high=np.maximum(below["median"], above["median"]),
        size=np.minimum(below["size"], above["size"]),
    )
    return grid[above["at"] - below["at"] <= _WIDEST_GAP_DECADES]


def _compared(grid: pd.DataFrame, variance: float) -> pd.DataFrame:
    """A row for each two groups of a series, summed over the doses at which both are known."""
    pairs = grid.merge(grid.drop(columns=["series_doses", "step"]), on=["series", "dose"], suffixes=("", "_other"))
    pairs = pairs[pairs["group"] < pairs["group_other"]]
    pairs = pairs.assign(
        gap=(pairs["low"] - pairs["high_other"]).clip(lower=0) - (pairs["low_other"] - pairs["high"]).clip(lower=0),
        variance=variance / pairs["size"] + variance / pairs["size_other"],
        wells=np.minimum(pairs["size"], pairs["size_other"]),
    )
    nearest = np.maximum(pairs["min"] - pairs["max_other"], pairs["min_other"] - pairs["max"])
    return (
        pairs.assign(apart=nearest > pairs["gap"].abs() / 3)
        .groupby(["series", "group", "group_other"])
        .agg(
            total=("gap", "sum"),
            highest=("gap", "max"),
            lowest=("gap", "min"),
            doses=("gap", "size"),
            variance=("variance", "sum"),
            wells=("wells", "sum"),
            apart=("apart", "any"),
            series_doses=("series_doses", "first"),
            step=("step", "first"),
        )
    )
