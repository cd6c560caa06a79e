"""95% intervals for pooled counts."""

import numpy as np

from paracount_kernels.backend import Array

_Z = 1.959964


def wilson(successes: Array, trials: Array) -> tuple[Array, Array]:
    """The interval of a share; NaN where there were no trials."""
    trials = np.where(trials > 0, trials, np.nan)
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return np.where(successes == 0, 0 * middle, middle - half), np.minimum(middle + half, 1)


def mean_count(total: Array, squares: Array, cells: Array) -> tuple[Array, Array]:
    """The interval of a mean count per cell: Poisson's score interval, widened by the counts' own overdispersion."""
    cells = np.where(cells > 0, cells, np.nan)
    variance = (squares - total**2 / cells) / np.maximum(cells - 1, 1)
    spread = _Z**2 * np.maximum(variance * cells / np.maximum(total, 1), 1)
    half = np.sqrt(spread * total + spread**2 / 4)
    return np.maximum(total + spread / 2 - half, 0) / cells, (total + spread / 2 + half) / cells
