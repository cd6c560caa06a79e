"""Means and comparisons in which the replicate is the unit."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from paracount_kernels.backend import Array


class Ratio(NamedTuple):
    """With its 95% interval and two-sided p value, which need two replicates on each side."""

    ratio: float = math.nan
    ratio_low: float = math.nan
    ratio_high: float = math.nan
    p: float = math.nan
    test: str | None = None


def mean_with_interval(values: Array) -> tuple[float, float, float]:
    half = (
        stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    )
    return values.mean(), values.mean() - half, values.mean() + half


def compared(values: pd.Series, reference: pd.Series) -> Ratio:
    """Both are by the replicate's name. The t test is on logarithms, or on the values if one is 0."""
    values, reference = values.dropna(), reference.dropna()
    if values.empty or reference.empty:
        return Ratio()
    paired, logarithmic = set(values.index) == set(reference.index), min(values.min(), reference.min()) > 0
    first, second = (
        part.to_numpy(float) for part in (values.reindex(reference.index) if paired else values, reference)
    )
    first, second = (np.log(first), np.log(second)) if logarithmic else (first, second)
    difference, half, p, test = first.mean() - second.mean(), math.nan, math.nan, None
    if min(len(first), len(second)) > 1:
        samples = [first - second] if paired else [first, second]
        variances, degrees = np.array([(part.var(ddof=1) / len(part), len(part) - 1) for part in samples]).T
        if (error := math.sqrt(variances.sum())) > 1e-12:
            freedom = variances.sum() ** 2 / (variances**2 / degrees).sum()
            half, p = stdtrit(freedom, 0.975) * error, 2 * stdtr(freedom, -abs(difference) / error)
            test = ("paired t test" if paired else "Welch's t test") + " of logarithms" * bool(logarithmic)
    ends = difference + np.array([0, -half, half])
    ratios = np.exp(ends) if logarithmic else np.maximum(1 + ends / (second.mean() or math.nan), 0)
    return Ratio(ratios[0], ratios[1], ratios[2], p, test)


def holm(p: pd.Series) -> pd.Series:
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)
