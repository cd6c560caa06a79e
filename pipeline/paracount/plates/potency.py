"""The dose that gives half of an effect, stated only as far as the tested doses can show it."""

import math
from dataclasses import dataclass

import numpy as np

from paracount.plates.curves import Curve, fit_curve
from paracount_kernels.backend import Array

_NONE, _HALF, _FULL = 0.0, 50.0, 100.0
_FEWEST_DOSES_TO_FIT, _FEWEST_DOSES_FOR_PLATEAUS = 3, 5
# The doses show a plateau if the curve comes within this share of it.
_NEAR_PLATEAU = 0.1


@dataclass(frozen=True)
class Estimate:
    """`relation` is "=", or ">" or "<" if `value` is only a bound, or None if nothing is known."""

    value: float = math.nan
    relation: str | None = None
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Potency:
    """`half` and `ninety` are relative to the curve's plateaus; `absolute` is where it crosses 50%."""

    half: Estimate = Estimate()
    ninety: Estimate = Estimate()
    absolute: float = math.nan
    curve: Curve | None = None


def potency(doses: Array, effects: Array) -> Potency:
    """`effects` are in percent, 0 being the untreated control and 100 the whole effect."""
    known = np.isfinite(doses) & np.isfinite(effects)
    doses, effects = doses[known], effects[known]
    levels, level_of = np.unique(doses, return_inverse=True)
    means = (np.bincount(level_of, effects) / np.bincount(level_of))[levels > 0]
    if not len(means):
        return Potency()
    lowest, highest = float(levels[levels > 0][0]), float(levels[-1])
    above, below = Estimate(highest, ">"), Estimate(lowest, "<")
    if means.max() < _HALF:
        return Potency(above, above)
    if len(means) < _FEWEST_DOSES_TO_FIT:
        return Potency(below if means.min() >= _HALF else Estimate())
    curve = _supported_curve(doses, effects, len(levels))
    if curve.at(highest) < _HALF:
        return Potency(above, above)

    def within_doses(progress: float) -> Estimate:
        value, low, high = curve.dose_at(progress)
        return below if value < lowest else above if value > highest else Estimate(value, "=", low, high)

    if curve.at(lowest) >= _HALF:
        return Potency(below, within_doses(0.9) if curve.end > curve.start else Estimate())
    absolute = curve.dose_at((_HALF - curve.start) / (curve.end - curve.start))[0]
    return Potency(within_doses(0.5), within_doses(0.9), absolute, curve)


def _supported_curve(doses: Array, effects: Array, levels: int) -> Curve:
    """A plateau that the doses do not reach would be a guess, so it is held at its control's level."""
    start: float | None = _NONE
    end: float | None = _FULL
    if levels >= _FEWEST_DOSES_FOR_PLATEAUS:
        curve = fit_curve(doses, effects)
        start = None if curve.progress(doses.min()) < _NEAR_PLATEAU and curve.start < _HALF else _NONE
        end = None if curve.progress(doses.max()) > 1 - _NEAR_PLATEAU else _FULL
        if start is None and end is None:
            return curve
    return fit_curve(doses, effects, start, end)


def selectivity(toxic: Estimate, active: Estimate) -> Estimate:
    """CC50 / EC50. It is a bound if either is, and unknown if their bounds pull opposite ways."""
    if not (toxic.relation and active.relation):
        return Estimate()
    relations = {toxic.relation, {"<": ">", ">": "<", "=": "="}[active.relation]} - {"="}
    return Estimate() if len(relations) > 1 else Estimate(toxic.value / active.value, next(iter(relations), "="))
