"""The wells of a dilution series that a rising curve cannot explain."""

import numpy as np
from scipy.special import expit, stdtrit

from paracount_kernels.backend import Array

# In points of effect. A smaller deviation hardly moves a curve, however quiet the other wells are.
LEAST_DEVIATION = 30.0
_FALSE_ALARMS_PER_CURVE = 0.02
_WELLS_PER_OUTLIER, _FEWEST_WELLS = 4, 5
# The scatter of the controls counts as this many wells of the curve.
_CONTROL_DEGREES = 6
_TRIAL_SLOPES, _TRIAL_MIDPOINTS = np.array([0.6, 1, 1.7, 3, 6]), 31
# In wells, how firmly each plateau is drawn towards no effect. Of two equal explanations, the inactive one wins.
_START_WEIGHT, _END_WEIGHT = 0.5, 0.01
_HIGHEST_END, _LEAST_PEAK = 110.0, 40.0


def dose_means(doses: Array, effects: Array) -> tuple[Array, Array, Array]:
    """The distinct doses, their mean effects and their numbers of wells."""
    levels, level_of, counts = np.unique(doses, return_inverse=True, return_counts=True)
    return levels, np.bincount(level_of, effects) / counts, counts


def well_sd(squares: float, degrees: int, control_sd: float) -> float:
    """A few residuals say little of the noise, so they are averaged with the controls'."""
    return float(np.sqrt((squares + _CONTROL_DEGREES * control_sd**2) / (degrees + _CONTROL_DEGREES)))


def past_the_peak(doses: Array, effects: Array, control_sd: float) -> Array:
    """The wells on the falling side of a bell-shaped curve. One low well alone is an outlier and no bell."""
    levels, means, counts = dose_means(doses, effects)
    none = np.zeros(len(doses), bool)
    if len(levels) < 3:
        return none
    # What most wells of two doses in a row reach, so that stray high wells make no peak.
    usual = effects[np.lexsort((effects, doses))][counts.cumsum() - counts // 2 - 1]
    peak = np.minimum(usual[:-1], usual[1:]).max()
    if peak < _LEAST_PEAK or peak - means[-1] < max(LEAST_DEVIATION, 3 * control_sd / np.sqrt(counts[-1])):
        return none
    last_high = doses[effects >= peak - max(LEAST_DEVIATION / 3, control_sd)].max()
    falling = doses > last_high
    return np.asarray(falling if falling.sum() > 1 else none)


def outliers(doses: Array, effects: Array, control_sd: float) -> Array:
    """As in Rosner's test, wells go worst first and up to the last significant one, so two cannot hide each other."""
    kept, found = np.ones(len(doses), bool), np.zeros(len(doses), bool)
    if len(doses) < _FEWEST_WELLS:
        return found
    terms = _normal_terms(doses, effects)
    squares = float(_least_squares(terms.sum(axis=2)))
    for _ in range(max(len(doses) // _WELLS_PER_OUTLIER, 2 if len(doses) > _FEWEST_WELLS else 1)):
        each = terms[:, :, kept]
        without = _least_squares(each.sum(axis=2, keepdims=True) - each)
        gain, squares = squares - without.min(), float(without.min())
        if gain < LEAST_DEVIATION**2:
            break
        kept[np.flatnonzero(kept)[without.argmin()]] = False
        degrees = int(kept.sum()) - 3
        limit = stdtrit(degrees + _CONTROL_DEGREES, 1 - _FALSE_ALARMS_PER_CURVE / 2 / len(doses))
        if gain > (limit * well_sd(squares, degrees, control_sd)) ** 2:
            found = ~kept
    return found


def _normal_terms(doses: Array, effects: Array) -> Array:
    """By term, trial curve and well. Given a midpoint and a slope, the plateaus are a linear fit, so leaving a well
    out is a subtraction."""
    logs = np.log(doses)
    midpoints = np.linspace(logs.min() - 1, logs.max() + 1, _TRIAL_MIDPOINTS)
    high = expit(_TRIAL_SLOPES[:, None, None] * (logs - midpoints[:, None])).reshape(-1, len(doses))
    low = 1 - high
    return np.stack(np.broadcast_arrays(low**2, low * high, high**2, low * effects, high * effects, effects**2))


def _least_squares(sums: Array) -> Array:
    """The residual sum of squares of the best trial curve."""
    low_low, low_high, high_high, low_effect, high_effect, effect_effect = sums
    low_low, high_high = low_low + _START_WEIGHT, high_high + _END_WEIGHT
    end = (high_effect * low_low - low_effect * low_high) / (low_low * high_high - low_high**2)
    end = np.minimum(end, _HIGHEST_END)
    start = (low_effect - end * low_high) / low_low
    squares = effect_effect - start**2 * low_low - 2 * end * high_effect + end**2 * high_high
    return np.asarray(squares.min(axis=0).clip(0))
