"""95% intervals for the counts of several fields taken together.

They are score intervals, widened by how much more the fields differ than the sampling of their cells explains.
"""

from dataclasses import dataclass

import numpy as np

from paracount_kernels.backend import Array

_Z = 1.959964
# No interval is narrower than that of the cells alone, which by itself would make them cover up to 98% where the
# fields do not differ. Discounting this share of the cells' variance centres the coverage on 95% in simulation.
_DISCOUNT = 0.2


@dataclass(frozen=True)
class _Totals:
    """By well or slide. `variance` is that of `count` as the fields' scatter shows it, and `t` goes with it."""

    count: Array
    cells: Array
    variance: Array
    t: Array

    @classmethod
    def of(cls, counts: Array, cells: Array, groups: Array) -> "_Totals":
        counts, cells = np.nan_to_num(counts), np.nan_to_num(cells)
        count, total = np.bincount(groups, counts), np.bincount(groups, cells)
        total = np.where(total > 0, total, np.nan)
        weights = cells / total[groups]
        # A large field pulls the mean towards itself, so its residual understates the scatter.
        residuals = (counts - weights * count[groups]) ** 2 / np.where(weights < 1, 1 - weights, np.inf)
        variance, t = np.bincount(groups, residuals), np.zeros(len(total))
        if (variance > 0).any():
            from scipy.special import stdtrit  # Late, since a run of one field does not need it.

            # Unequal fields tell as much as fewer equal ones (Kish's effective number).
            t = stdtrit(np.maximum(1 / np.bincount(groups, weights**2) - 1, 1), 0.975)
        return cls(count, total, variance, t)

    def spread(self, cell_variance: Array) -> Array:
        """What takes the place of z squared, given the variance of `count` that the sampling of cells explains."""
        excess = self.variance / np.where(cell_variance > 0, cell_variance, np.inf)
        return np.asarray(np.maximum(_Z**2, self.t**2 * (excess - _DISCOUNT)))


def share_interval(infected: Array, cells: Array, groups: Array) -> tuple[Array, Array]:
    """Of each group's share of infected cells, or NaN if it has no cell. With one field, this is Wilson's interval.

    The arguments are by field. `groups` numbers each field's well or slide from 0, and NaN leaves a field out.
    """
    totals = _Totals.of(infected, cells, groups)
    count, cells = totals.count, totals.cells
    binomial = count * (cells - count) / cells
    spread = totals.spread(binomial)
    middle, half = (
        (count + spread / 2) / (cells + spread),
        np.sqrt(spread * binomial + spread**2 / 4) / (cells + spread),
    )
    return np.where(count == 0, 0 * middle, middle - half), np.minimum(middle + half, 1)


def mean_count_interval(parasites: Array, squares: Array, cells: Array, groups: Array) -> tuple[Array, Array]:
    """Likewise of the mean count per cell. `squares` sums the cells' squared counts, which exceed Poisson's."""
    totals = _Totals.of(parasites, cells, groups)
    count, cells = totals.count, totals.cells
    variance = (np.bincount(groups, np.nan_to_num(squares)) - count**2 / cells) / np.maximum(cells - 1, 1)
    dispersion = np.maximum(variance * cells / np.maximum(count, 1), 1)
    spread = dispersion * totals.spread(dispersion * count)
    half = np.sqrt(spread * count + spread**2 / 4)
    return np.maximum(count + spread / 2 - half, 0) / cells, (count + spread / 2 + half) / cells
