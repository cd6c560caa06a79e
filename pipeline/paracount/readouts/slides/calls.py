"""Whether a slide is positive, negative or unsure, given that some finds are always false."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paracount.reporting.notices import Run
from paracount_kernels.backend import Array

POSITIVE, NEGATIVE, UNSURE = "positive", "negative", "unsure"
FEWEST_CELLS_FOR_NEGATIVE = 1500
# The share of a light infection's parasites that are found in a laboratory that the model has not seen.
SENSITIVITY = 0.6
_CLEAR_SCORE, _UNLIKELY = 0.55, 0.01
# The most finds to a red cell, of any score and clear, that a negative slide may have.
_MOST_WHEN_NEGATIVE, _MOST_CLEAR_WHEN_NEGATIVE = 1.5e-3, 1e-4


@dataclass(frozen=True)
class FalseRates:
    """False finds to a red cell, on average over uninfected slides: of any score, and those that are clear."""

    any: float
    clear: float


# docs/accuracy.md has the measurements. The third is of a model with no network, such as those of version 0.1.0.
_SECOND_LOOK, _PUBLISHED, _FIRST_LOOK_ONLY = FalseRates(3e-3, 1e-4), FalseRates(0.04, 0.04), FalseRates(0.02, 0.004)


def false_rates(run: Run) -> FalseRates:
    return (
        _PUBLISHED
        if run["settings"]["method"] == "published"
        else _SECOND_LOOK
        if run.get("networks")
        else _FIRST_LOOK_ONLY
    )


def _chance_of(finds: Array, expected: Array) -> Array:
    """Of so many false finds or more. Slides differ in cleanliness as much as their mean, so the count is geometric."""
    return np.asarray((expected / (1 + expected)) ** finds)


def call_slides(slides: pd.DataFrame, parasites: pd.DataFrame, rates: FalseRates) -> pd.Series:
    """`parasites` are those of the counted fields. A slide with no cell counted is unsure."""
    confirmed, dots = (
        parasites.get(name, pd.Series(False, parasites.index)).isin([True]) for name in ("confirmed", "lone_dot")
    )
    kinds = {"confirmed": confirmed, "formed": ~dots, "clear": ~dots & (parasites["score"] >= _CLEAR_SCORE)}
    counts = pd.DataFrame(kinds).groupby(parasites["slide"]).sum().reindex(slides["slide"], fill_value=0)
    cells, found = slides[["red_cells", "parasites"]].to_numpy(float, na_value=0).T
    sure, formed, clear = counts.to_numpy(float).T
    chance = np.minimum(_chance_of(clear, rates.clear * cells), _chance_of(formed, rates.any * cells))
    quiet = (clear <= _MOST_CLEAR_WHEN_NEGATIVE * cells) & (
        found + slides["uncounted_parasites"] <= _MOST_WHEN_NEGATIVE * cells
    )
    calls = np.select(
        [(sure > 0) | (chance < _UNLIKELY), quiet & (cells >= FEWEST_CELLS_FOR_NEGATIVE)], [POSITIVE, NEGATIVE], UNSURE
    )
    return pd.Series(calls, slides.index, "string")
