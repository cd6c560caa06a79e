"""The dose that gives half of an effect, stated only as far as the tested doses can show it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from paracount.readouts.wells.curves import Curve, fit_curve
from paracount.readouts.wells.estimates import Estimate, between
from paracount.readouts.wells.outliers import LEAST_DEVIATION, dose_means, outliers, past_the_peak, well_sd
from paracount.readouts.wells.qualities import Remark
from paracount_kernels.backend import Array

USUAL_CONTROL_SD = 10.0
_NONE, _HALF, _FULL = 0.0, 50.0, 100.0
_FEWEST_DOSES_TO_FIT, _FEWEST_DOSES_FOR_PLATEAUS = 3, 5
# The doses show a plateau if the curve comes within this share of it.
_NEAR_PLATEAU = 0.1
# A dose is on the slope if the curve is at least this share away from both plateaus.
_ON_SLOPE = 0.15
_WIDEST_INTERVAL_FOLD, _FEW_DEGREES = 20, 3
_MOST_RESIDUAL_SD = 25
# About the t of a dozen degrees of freedom. It keeps residuals that are small by luck from narrowing an interval.
_LEAST_MARGIN = 2.2
# With no rise and more than this share of its wells falling, a series is likelier to be mapped backwards than a bell.
_MOST_FALLING = 1 / 3
# In standard deviations of a well: how far a curve must lie from no effect, and a dose from a level that it brackets.
_CLEAR_EFFECT, _CLEAR_SIDE = 3.5, 2.0


@dataclass(frozen=True)
class Potency:
    """`half` and `ninety` are relative to the curve's plateaus; `absolute` is where it crosses 50%.

    There is a `curve` only where `half` is exact. `set_aside` has the positions of the wells that were not fitted.
    """

    remark: Remark
    half: Estimate = field(default_factory=Estimate)
    ninety: Estimate = field(default_factory=Estimate)
    absolute: float = math.nan
    curve: Curve | None = None
    set_aside: Array = field(default_factory=lambda: np.empty(0, int))


def potency(doses: Array, effects: Array, control_sd: float = USUAL_CONTROL_SD) -> Potency:
    """`effects` are in percent, 0 being the untreated control and 100 the whole effect. So is `control_sd`."""
    measured = np.isfinite(doses) & np.isfinite(effects)
    dosed = np.flatnonzero(measured & (doses > 0))
    if not len(dosed):
        return Potency(Remark.FEW_DOSES)
    if effects[dosed].max() < _HALF:
        return _inactive(doses[dosed].max())
    falling = past_the_peak(doses[dosed], effects[dosed], control_sd)
    rising = dosed[~falling]
    odd = rising[outliers(doses[rising], effects[rising], control_sd)]
    set_aside = np.union1d(dosed[falling], odd)
    measured[set_aside] = False
    found = _fitted(doses[measured], effects[measured], control_sd, doses[odd])
    if falling.mean() > _MOST_FALLING and found.remark in (Remark.ALWAYS_ACTIVE, Remark.FEW_DOSES):
        found = Potency(Remark.FALLING)
    elif _disputed(found.remark, doses[dosed], effects[dosed], measured[dosed]):
        found = Potency(Remark.CONFLICTING)
    elif falling.any() and found.remark not in (Remark.INACTIVE, Remark.CONFLICTING):
        found = replace(found, remark=Remark.BELL)
    return replace(found, set_aside=set_aside)


def _inactive(top_dose: float) -> Potency:
    above = Estimate(float(top_dose), ">")
    return Potency(Remark.INACTIVE, above, above)


def _disputed(remark: Remark, doses: Array, effects: Array, kept: Array) -> bool:
    """Whether the wells that the curve goes against make as good a case as those that it follows."""
    active = effects >= _HALF
    if remark is not Remark.INACTIVE:
        supporting = doses[kept & active]
        return len(supporting) == 1 and bool((doses[~kept] >= supporting[0]).any())
    agreeing = doses[active & ~kept]
    last = np.flatnonzero(active)[doses[active].argmax()]
    opposing = effects[(doses >= doses[last]) & ~active]
    one_against_one = len(opposing) == 1 and opposing[0] < effects[last] - LEAST_DEVIATION
    return one_against_one or len(np.unique(agreeing)) < len(agreeing)


def _fitted(doses: Array, effects: Array, control_sd: float, doubtful_doses: Array) -> Potency:
    levels, means, counts = dose_means(doses[doses > 0], effects[doses > 0])
    lowest, highest = float(levels[0]), float(levels[-1])
    if means.max() < _HALF:
        return _inactive(highest)
    if len(levels) < _FEWEST_DOSES_TO_FIT:
        return Potency(Remark.FEW_DOSES, Estimate(lowest, "<") if means.min() >= _HALF else Estimate())
    curve = _supported_curve(doses, effects)
    squares = curve.residual_sd**2 * curve.degrees_of_freedom
    sd, scattered = well_sd(squares, curve.degrees_of_freedom, control_sd), curve.residual_sd > _MOST_RESIDUAL_SD
    if curve.at(highest) < _HALF:
        return Potency(Remark.CONFLICTING) if scattered and (means >= _HALF).sum() > 1 else _inactive(highest)
    if effects @ effects - squares < (_CLEAR_EFFECT * sd) ** 2:
        return Potency(Remark.CONFLICTING)
    progress = np.array([curve.progress(level) for level in levels])
    sloped = (abs(progress - 0.5) < 0.5 - _ON_SLOPE).any()

    def dose_at(share: float) -> Estimate:
        value, low, high = curve.dose_at(share, _LEAST_MARGIN * sd)
        if sloped and not scattered and high <= _WIDEST_INTERVAL_FOLD * low and lowest <= value <= highest:
            return Estimate(value, "=", low, high)
        gaps = (progress - share) * (curve.end - curve.start)
        margins = np.where(np.isin(levels, doubtful_doses), math.inf, _CLEAR_SIDE * sd / np.sqrt(counts))
        return between(levels[gaps < -margins].max(initial=0), levels[gaps > margins].min(initial=math.inf))

    if curve.at(lowest) >= _HALF:
        ninety = dose_at(0.9) if curve.end > curve.start else Estimate()
        return Potency(Remark.SCATTERED if scattered else Remark.ALWAYS_ACTIVE, Estimate(lowest, "<"), ninety)
    half, ninety = dose_at(0.5), dose_at(0.9)
    exact = half.relation == "="
    remarks = {
        Remark.SCATTERED: scattered,
        Remark.STEP: not sloped,
        Remark.IMPRECISE: not exact,
        Remark.NO_TOP: progress[-1] < 1 - _NEAR_PLATEAU,
        Remark.NO_BOTTOM: curve.progress(doses.min()) > _NEAR_PLATEAU,
    }
    remark = next((remark for remark, holds in remarks.items() if holds), Remark.COMPLETE)
    if not exact:
        return Potency(remark, half, ninety)
    absolute = curve.dose_at((_HALF - curve.start) / (curve.end - curve.start))[0]
    return Potency(remark, half, ninety, absolute, curve)


def _supported_curve(doses: Array, effects: Array) -> Curve:
    """A plateau that the doses do not reach would be a guess, so it is held at its control's level."""
    start: float | None = _NONE
    end: float | None = _FULL
    if len(np.unique(doses)) >= _FEWEST_DOSES_FOR_PLATEAUS:
        curve = fit_curve(doses, effects)
        start = None if curve.progress(doses.min()) < _NEAR_PLATEAU and curve.start < _HALF else _NONE
        end = None if curve.progress(doses.max()) > 1 - _NEAR_PLATEAU else _FULL
        _, low, high = curve.dose_at(0.5)
        if curve.degrees_of_freedom < _FEW_DEGREES and not high <= _WIDEST_INTERVAL_FOLD * low:
            start = _NONE  # So few wells cannot give four parameters, and the controls measure this one.
        if start is None and end is None:
            return curve
    return fit_curve(doses, effects, start, end)
