"""Edge effects and drift: wells that should be alike, but differ by their place on the plate."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from paracount_kernels.backend import Array
from paracount_storage.plate_maps.words import INFECTED, SAMPLE
from paracount_storage.wells import plate_shape, well_position

_FEWEST_WELLS, _FEWEST_AT_EACH_END = 8, 3
# A warning needs a change that is both large and unlikely by chance, since a screen makes hundreds of these tests.
_LARGE_PERCENT, _UNLIKELY = 15, 0.002


def gradients(wells: pd.DataFrame, measure: str) -> dict[str, Any]:
    """Of one plate: six changes in percent of the median, and in `patterns` the names of those that need a warning."""
    placed = wells[wells["well"].notna()]
    rows, columns = np.array([well_position(well) for well in placed["well"]], int).reshape(-1, 2).T
    last_row, last_column = plate_shape(rows.max(initial=1), columns.max(initial=1))
    at_edge = np.isin(rows, (1, last_row)) | np.isin(columns, (1, last_column))
    alike, changes, warned = _alike(placed), {}, []
    for subject, column in (("infection", measure), ("hosts", "hosts_per_field")):
        values = placed[column].to_numpy(float)
        used = alike & np.isfinite(values)
        for pattern, places in (("edge", at_edge.astype(int)), ("row_drift", rows), ("column_drift", columns)):
            change, chance = _change(places[used], values[used])
            changes[f"{subject}_{pattern}"] = change
            warned += [f"{subject}_{pattern}"] if abs(change) > _LARGE_PERCENT and chance < _UNLIKELY else []
    return {**changes, "patterns": " ".join(warned) or None}


def _alike(wells: pd.DataFrame) -> Array:
    """Infected controls and, in a screen of many compounds at one dose, the samples, most of which do nothing."""
    samples = wells[wells["role"] == SAMPLE]
    screen = samples["concentration"].nunique() <= 1 and (samples["compound"].value_counts() <= len(samples) / 10).all()
    return np.asarray(wells["role"].isin([INFECTED, SAMPLE] if screen else [INFECTED]), bool)


def _change(places: Array, values: Array) -> tuple[float, float]:
    """From the first place to the last, along a line through each place's median; and the p-value of the ranks."""
    levels, counts = np.unique(places, return_counts=True)
    if len(values) < _FEWEST_WELLS or len(values) - counts.max() < _FEWEST_AT_EACH_END or np.median(values) <= 0:
        return math.nan, math.nan
    if not np.ptp(values):
        return 0.0, 1.0
    slope = np.polyfit(levels, [np.median(values[places == level]) for level in levels], 1, w=np.sqrt(counts))[0]
    return 100 * slope * np.ptp(levels) / np.median(values), spearmanr(places, values).pvalue
