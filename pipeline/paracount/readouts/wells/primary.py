"""A primary screen: many compounds at one dose, most of which do nothing, and so serve as each other's controls."""

import numpy as np
import pandas as pd

from paracount.readouts.wells.controls import MAD_TO_SD
from paracount_kernels.backend import Array
from paracount_storage.plate_maps.words import SAMPLE
from paracount_storage.wells import well_position

STANDS_OUT = -3
_POLISHES = 5
# With fewer samples in a row or a column, a few actives would pass for an effect of their place.
_FEWEST_SAMPLES, _FEWEST_IN_A_LINE = 20, 7
_PICK_COLUMNS = ["plate", "well", "compound", "concentration", "unit", "percent_inhibition", "percent_viability"]


def _robust_z(values: Array) -> Array:
    deviations = values - np.median(values)
    return np.asarray(deviations / (MAD_TO_SD * np.median(np.abs(deviations)) or np.nan))


def _b_scores(values: Array, places: Array) -> Array:
    """Robust z-scores of what Tukey's median polish leaves."""
    rows, columns = (np.unique(axis, return_inverse=True)[1] for axis in places.T)
    grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    grid[rows, columns] = values
    if min(np.median(np.bincount(axis)) for axis in (rows, columns)) < _FEWEST_IN_A_LINE:
        return np.full(len(values), np.nan)
    grid -= np.median(values)
    for axis in (1, 0) * _POLISHES:
        enough = np.isfinite(grid).sum(axis=axis, keepdims=True) > _FEWEST_IN_A_LINE / 2
        grid -= enough * np.nanmedian(grid, axis=axis, keepdims=True)
    return _robust_z(grid[rows, columns])


def with_scores(wells: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Negative scores mean fewer parasites. The wells come back as they were if no plate is of such a screen."""
    samples = wells[wells["role"].isin([SAMPLE]) & wells[measure].notna() & ~wells["toxic"].isin([True])]
    scores = []
    for _, plate in samples.groupby("plate"):
        if plate["compound"].nunique() >= max(_FEWEST_SAMPLES, len(plate) / 3):
            values, places = plate[measure].to_numpy(float), np.array(list(map(well_position, plate["well"])))
            scores.append(
                pd.DataFrame({"robust_z": _robust_z(values), "b_score": _b_scores(values, places)}, plate.index)
            )
    return wells.assign(**pd.concat(scores)) if scores else wells


def cherry_picks(wells: pd.DataFrame) -> pd.DataFrame:
    """The hits, the strongest first. One that does not `stand_out` may owe its effect to its place on the plate."""
    picks = wells[wells["hit"].isin([True]) & wells["robust_z"].notna()]
    picks = picks[[*_PICK_COLUMNS, "robust_z", "b_score"]].assign(
        stands_out=picks["b_score"].fillna(picks["robust_z"]) <= STANDS_OUT
    )
    return picks.sort_values(["stands_out", "percent_inhibition"], ascending=False, kind="stable", ignore_index=True)
