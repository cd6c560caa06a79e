"""A run's own precision and recall, from cells that were drawn at random and judged by eye.

Few cells are infected, so those called infected and the rest are sampled apart, and weighted by their numbers.
"""

import numpy as np
import pandas as pd

from paracount.readouts.objects import Objects

FEWEST_OF_EACH = 10
_DRAWS = 20_000


def check_figures(objects: Objects, checks: pd.DataFrame, fields: pd.DataFrame) -> dict[str, float] | None:
    """In percent, with 95% intervals from Jeffreys' prior. None until enough cells of both kinds are judged."""
    cells, infected = (float(fields.loc[fields["counted"].isin([True]), name].sum()) for name in objects.cell_counts)
    called, others = (checks.loc[checks["called_infected"] == side, "infected"] for side in (True, False))
    if len(called) < min(FEWEST_OF_EACH, infected) or len(others) < min(FEWEST_OF_EACH, cells - infected):
        return None
    if not (len(called) and len(others) and infected):
        return None
    rng = np.random.default_rng(0)
    right, missed = (
        np.append(part.mean(), rng.beta(part.sum() + 0.5, (~part).sum() + 0.5, _DRAWS)) for part in (called, others)
    )
    found = infected * right
    figures = {"cells": float(len(checks))}
    for name, draws in (
        ("precision", right),
        ("recall", found / np.maximum(found + (cells - infected) * missed, 1e-9)),
    ):
        low, high = np.percentile(draws[1:], (2.5, 97.5))
        values = {name: draws[0], f"{name}_low": min(low, draws[0]), f"{name}_high": max(high, draws[0])}
        figures |= {key: round(100 * float(value), 1) for key, value in values.items()}
    return figures
