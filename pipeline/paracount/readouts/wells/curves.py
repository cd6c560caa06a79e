"""The four-parameter logistic curve, fitted by least squares in the logarithm of the dose."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import leastsq, nnls
from scipy.special import expit, logit, stdtrit

from paracount_kernels.backend import Array

# Without limits, a step between two doses drives the slope to infinity.
_SHALLOWEST, _STEEPEST = 0.2, 8.0
_TRIAL_SLOPES, _TRIAL_MIDPOINTS = np.array([0.6, 1.2, 2.5]), 15
_FAR_BELOW_ANY_DOSE = -300.0


@dataclass(frozen=True)
class Curve:
    """start + (end - start) / (1 + (midpoint / dose) ** slope).

    `covariance` is of the four, in this order, if all responses are equally noisy. Counts are not, being quiet where
    few parasites are left, so `uneven_covariance` lets the noise change from one plateau to the other.
    """

    start: float
    end: float
    log_midpoint: float
    slope: float
    covariance: Array
    uneven_covariance: Array
    degrees_of_freedom: int
    residual_sd: float

    def progress(self, dose: float) -> float:
        """How far the curve has come from its start to its end, from 0 to 1."""
        return float(expit(self.slope * (math.log(dose) - self.log_midpoint))) if dose > 0 else 0.0

    def at(self, dose: float) -> float:
        return self.start + (self.end - self.start) * self.progress(dose)

    def dose_at(self, progress: float, least_margin: float = 0) -> tuple[float, float, float]:
        """The dose, and the wider of its two 95% intervals on the log scale. The limits are NaN if unbounded.

        `least_margin` is a floor on t times the residual SD, in the unit of the responses.
        """
        shift = float(logit(progress)) / self.slope
        gradient = np.array([0, 0, 1, -shift / self.slope])
        variance = max(abs(gradient @ matrix @ gradient) for matrix in (self.covariance, self.uneven_covariance))
        t = max(stdtrit(self.degrees_of_freedom, 0.975), least_margin / self.residual_sd if self.residual_sd else 0)
        half = t * math.sqrt(variance)
        half = half if half < math.log(1000) else math.nan
        dose, low, high = np.exp(np.clip(self.log_midpoint + shift + np.array([0, -half, half]), -700, 700))
        return float(dose), float(low), float(high)


def fit_curve(doses: Array, responses: Array, start: float | None = None, end: float | None = None) -> Curve:
    """A plateau that is given is held there. Doses of 0 lie on the starting plateau."""
    logs = np.log(doses, out=np.full(len(doses), _FAR_BELOW_ANY_DOSE), where=doses > 0)
    free = np.array([start is None, end is None, True, True])
    values = _first_guess(logs, responses, start, end)

    def unpack(trial: Array) -> Array:
        values[free] = trial
        values[3] = _SHALLOWEST + (_STEEPEST - _SHALLOWEST) * (1 + np.sin(trial[-1])) / 2
        return values

    def residuals(trial: Array) -> Array:
        low, high, log_midpoint, slope = unpack(trial)
        return np.asarray(low + (high - low) * expit(slope * (logs - log_midpoint)) - responses)

    def derivatives(trial: Array) -> Array:
        jacobian = _jacobian(logs, unpack(trial))[:, free]
        jacobian[:, -1] *= (_STEEPEST - _SHALLOWEST) * np.cos(trial[-1]) / 2
        return jacobian

    guess = values[free]
    guess[-1] = math.asin(2 * (values[3] - _SHALLOWEST) / (_STEEPEST - _SHALLOWEST) - 1)
    # least_squares takes bounds and finds the same curves, but at 2.5 to 2.9 ms of CPU a fit where this takes 0.8 ms.
    with np.errstate(all="ignore"):
        best = leastsq(residuals, guess, Dfun=derivatives, full_output=True, ftol=1e-13, xtol=1e-11, maxfev=100)[0]
        errors = residuals(best)
    degrees = len(doses) - int(free.sum())
    variance = errors @ errors / degrees if degrees > 0 else math.nan
    covariances = np.zeros((2, 4, 4))
    rows, columns = np.ix_(free, free)
    covariances[:, rows, columns] = _covariances(_jacobian(logs, values), free, errors, variance)
    low, high, log_midpoint, slope = values.tolist()
    return Curve(low, high, log_midpoint, slope, covariances[0], covariances[1], degrees, math.sqrt(variance))


def _first_guess(logs: Array, responses: Array, start: float | None, end: float | None) -> Array:
    """The best of a grid of midpoints and slopes, so that noise cannot lead the search into a side valley."""
    tested = logs[logs > _FAR_BELOW_ANY_DOSE]
    low = responses[logs == logs.min()].mean() if start is None else start
    high = responses[logs == logs.max()].mean() if end is None else end
    midpoints = np.linspace(tested.min(), tested.max(), _TRIAL_MIDPOINTS)
    trials = low + (high - low) * expit(_TRIAL_SLOPES[:, None, None] * (logs - midpoints[:, None]))
    slope, midpoint = divmod(int(((trials - responses) ** 2).sum(axis=2).argmin()), _TRIAL_MIDPOINTS)
    return np.array([low, high, midpoints[midpoint], _TRIAL_SLOPES[slope]], float)


def _jacobian(logs: Array, values: Array) -> Array:
    start, end, log_midpoint, slope = values
    progress = expit(slope * (logs - log_midpoint))
    steepness = (end - start) * progress * (1 - progress)
    return np.column_stack([1 - progress, progress, -slope * steepness, (logs - log_midpoint) * steepness])


def _covariances(jacobian: Array, free: Array, errors: Array, variance: float) -> Array | float:
    """The usual covariance, and the sandwich of a variance that runs in a line between the plateaus."""
    if not (np.isfinite(jacobian).all() and variance >= 0):
        return math.nan
    left, sizes, right = np.linalg.svd(jacobian[:, free], full_matrices=False)
    if sizes[-1] <= 1e-12 * sizes[0]:
        return math.nan
    influence, nearness = (right.T / sizes) @ left.T, jacobian[:, :2]
    # What each squared error should be, given that the fit has absorbed part of every response's noise.
    leverages = (left**2).sum(axis=1, keepdims=True)
    shared = np.einsum("ia,kab,ib->ik", left, np.einsum("jk,ja,jb->kab", nearness, left, left), left)
    variances = nearness @ nnls(nearness * (1 - 2 * leverages) + shared, errors**2)[0]
    return np.array([variance * influence @ influence.T, (influence * variances) @ influence.T])
