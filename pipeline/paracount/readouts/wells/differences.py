"""Whether groups of wells that would be pooled have clearly different results."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from paracount_kernels.backend import Array

# The chance that noise alone makes a column of a map look as if it mattered.
_FALSE_ALARMS = 0.001
_LEAST_SD_POINTS = 5
_FEWEST_DOSES_IN_A_SERIES = 3
# Values that are more numerous than this among one compound's wells are names of wells, not of groups.
_MOST_GROUPS = 16
_WIDEST_GAP_DECADES = 1.01
_UNREPLICATED_SD_POINTS = 10
_HALF_POINTS = 50
# What one well must differ from another by, since either may be a stray.
_SINGLE_WELL_POINTS = 50


@dataclass(frozen=True)
class Margin:
    """The least difference that matters: as a shift of a curve along its doses, or in points at every dose."""

    fold: float
    points: float


class _Response(NamedTuple):
    """A group's effect at each dose of its series: between its neighbours' where it lacks that dose, or else NaN."""

    low: Array
    high: Array
    wells: Array


def clear_differences(wells: pd.DataFrame, effects: Array, margin: Margin) -> dict[int, bool]:
    """By each series in which two groups clearly differ, whether that rests on more than one well of each.

    `wells` has the `series` that a well would be pooled in, its `group`, its `dose` as a logarithm, and whether it is
    a `control`. `effects` are in percent.
    """
    variance, finite = replicate_variance(wells, effects), np.isfinite(effects)
    series, groups, doses, controls = (
        wells[name].to_numpy()[finite] for name in ("series", "group", "dose", "control")
    )
    # Beyond none and all, a sample's effect is only noise.
    effects = np.where(controls, effects[finite], effects[finite].clip(0, 100))
    order = np.argsort(series, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(series[order])) + 1)
    sizes = np.array([len(set(groups[rows])) for rows in parts])
    tested = (sizes > 1) & (sizes <= _MOST_GROUPS)
    least_z = -ndtri(_FALSE_ALARMS / max((sizes * (sizes - 1))[tested].sum(), 1))
    clear: dict[int, bool] = {}
    for rows in (parts[number] for number in np.flatnonzero(tested) if np.ptp(effects[parts[number]]) >= margin.points):
        levels, members = np.unique(doses[rows]), [rows[groups[rows] == group] for group in set(groups[rows])]
        responses = [_response(doses[each], effects[each], levels) for each in members]
        for (first, one), (second, other) in combinations(zip(members, responses, strict=True), 2):
            gap = _gap(one, other, levels, margin, variance, least_z)
            replicated = len(levels) >= _FEWEST_DOSES_IN_A_SERIES or (
                min(len(first), len(second)) > (2 if controls[rows[0]] else 1)
                and _apart(effects[first], effects[second], gap)
            )
            single = min(len(first), len(second)) <= len(levels) and gap >= _SINGLE_WELL_POINTS
            if gap and (replicated or single):
                clear[series[rows[0]]] = replicated or clear.get(series[rows[0]], False)
    return clear


def replicate_variance(wells: pd.DataFrame, effects: Array) -> float:
    """Cured wells hardly vary, so it is at least that of the controls."""
    finite = np.isfinite(effects)
    places = np.column_stack([wells[name].to_numpy(float) for name in ("series", "group", "dose")])[finite]
    _, firsts, cells, sizes = np.unique(places, axis=0, return_index=True, return_inverse=True, return_counts=True)
    squares = np.bincount(cells, (effects[finite] - (np.bincount(cells, effects[finite]) / sizes)[cells]) ** 2)
    parts = sizes > 1, (sizes > 1) & wells["control"].to_numpy(bool)[finite][firsts]
    pooled = [squares[part].sum() / (sizes[part] - 1).sum() for part in parts if part.any()]
    return float(max(_LEAST_SD_POINTS**2, *pooled) if pooled else _UNREPLICATED_SD_POINTS**2)


def _response(doses: Array, effects: Array, levels: Array) -> _Response:
    tested, wells = np.unique(doses, return_counts=True)
    ranked, starts = effects[np.lexsort((effects, doses))], np.cumsum(wells) - wells
    medians = (ranked[starts + (wells - 1) // 2] + ranked[starts + wells // 2]) / 2
    below = (np.searchsorted(tested, levels, "right") - 1).clip(0)
    above = np.searchsorted(tested, levels).clip(max=len(tested) - 1)
    between = (tested[0] <= levels) & (levels <= tested[-1]) & (tested[above] - tested[below] <= _WIDEST_GAP_DECADES)
    low, high = np.where(between, np.sort([medians[below], medians[above]], axis=0), np.nan)
    return _Response(low, high, np.minimum(wells[below], wells[above]))


def _gap(one: _Response, other: _Response, levels: Array, margin: Margin, variance: float, least_z: float) -> float:
    """The mean difference in points at the doses where both are known, or 0 unless it is both large and certain."""
    gaps = (one.low - other.high).clip(0) - (other.low - one.high).clip(0)
    both = np.isfinite(gaps)
    gaps = gaps[both] * np.sign(gaps[both].sum())
    total, error = gaps.sum(), np.sqrt(variance * (1 / one.wells + 1 / other.wells)[both].sum())
    if total <= least_z * error:
        return 0
    large = gaps.mean() >= margin.points
    if len(levels) >= _FEWEST_DOSES_IN_A_SERIES:
        # The area between two whole curves is the logarithm of their shift, whatever their slope. Noisy controls
        # lift a flat line, which is no shift.
        rises = max(np.ptp(response.low[both]) for response in (one, other)) >= _HALF_POINTS
        large |= rises and total / 100 * np.ptp(levels) / (len(levels) - 1) >= np.log10(margin.fold)
        # A stray well is no second curve, so they must still differ without the dose at which they differ most.
        large &= len(gaps) >= _FEWEST_DOSES_IN_A_SERIES and total - gaps.max() >= max(total / 4, 2 * error)
    return float(gaps.mean()) if large else 0


def _apart(first: Array, second: Array, gap: float) -> bool:
    """Two wells have their mean as their median, which one stray well would move."""
    (first_low, first_high), (second_low, second_high) = (np.percentile(each, (10, 90)) for each in (first, second))
    return bool(max(first_low - second_high, second_low - first_high) > gap / 3)
