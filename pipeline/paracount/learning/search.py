"""The search for an RBF SVM's gamma and C of Rosado and colleagues (2017), section 5.5.2."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from paracount.learning.metrics import five_metrics
from paracount_kernels.backend import Array

Mapper = Callable[[Callable[[tuple[float, float]], Array], Iterable[tuple[float, float]]], Iterable[Array]]
_RANGES = (2.0**-15, 2.0**3), (2.0**-5, 2.0**15)  # gamma, then C
_HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class SearchSchedule:
    overall_rounds: int
    rounds: int
    values: int
    hold_outs: int
    most_examples: int
    """The distances between this many examples are held in memory."""


SCHEDULES = {"quick": SearchSchedule(1, 1, 10, 5, 1600), "full": SearchSchedule(3, 5, 50, 20, 8000)}


@dataclass(frozen=True)
class Choice:
    gamma: float
    cost: float
    metrics: dict[str, float]
    """Pooled over the hold-outs."""


def improves(new: dict[str, float], best: dict[str, float]) -> bool:
    """Algorithm 1: better in informedness and F1, or in one by more than twice what it loses in the other."""
    informedness, f1 = (new[name] - best[name] for name in ("informedness", "f1"))
    return (informedness > 0 and f1 > 0) or informedness > -2 * f1 > 0 or f1 > -2 * informedness > 0


def hold_outs(groups: Array, accept: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Masks that each hold out a tenth of the groups with positives and of those without, but at least one of each.

    Groups take turns, so that all are held out equally often.
    """
    positive = np.unique(groups[accept])
    kinds = [rng.permutation(kind) for kind in (positive, np.setdiff1d(groups, positive)) if len(kind)]
    masks = []
    for turn in range(count):
        sizes = [max(round(_HELD_OUT_SHARE * len(kind)), 1) for kind in kinds]
        held = [np.roll(kind, -turn * size)[:size] for kind, size in zip(kinds, sizes, strict=True)]
        masks.append(np.isin(groups, np.concatenate(held)))
    return masks


def search(
    points: Array, accept: Array, groups: Array, tested: Array, schedule: SearchSchedule, mapper: Mapper = map
) -> Choice:
    """`groups` are never split. `tested` says how many real candidates each example stands for: 0 for a copy."""
    norms = (points * points).sum(axis=1)
    distances = np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)
    splits = hold_outs(groups, accept, schedule.hold_outs, np.random.default_rng(0))
    trial = partial(_outcomes, distances, accept, tested, splits)
    best, metrics = [1 / points.shape[1], 1.0], {"informedness": -np.inf, "f1": -np.inf}
    for _ in range(schedule.overall_rounds):
        for target, (low, high) in enumerate(_RANGES):
            for _ in range(schedule.rounds):
                values = np.geomspace(low, high, schedule.values).tolist()
                pairs = [(value, best[1]) if target == 0 else (best[0], value) for value in values]
                for pair, outcomes in zip(pairs, mapper(trial, pairs), strict=True):
                    if improves(new := five_metrics(*outcomes), metrics):
                        best, metrics = list(pair), new
                low, high = 0.5 * best[target], 1.5 * best[target]
    return Choice(best[0], best[1], metrics)


def _outcomes(distances: Array, accept: Array, tested: Array, splits: list[Array], pair: tuple[float, float]) -> Array:
    """Hits, false finds, misses and right rejections. One kernel serves every hold-out."""
    from sklearn.svm import SVC

    kernel, outcomes = np.exp(-np.minimum(pair[0] * distances, 50)), np.zeros(4)
    for held in splits:
        fitted, true = accept[~held], accept[held]
        if fitted.all() or not fitted.any():  # With few patients, a hold-out can take the whole of one class.
            found = np.full(len(true), fitted.any())
        else:
            machine = SVC(C=pair[1], kernel="precomputed").fit(kernel[~held][:, ~held], fitted)
            found = machine.predict(kernel[held][:, ~held])
        outcomes += np.array([found & true, found & ~true, ~found & true, ~found & ~true]) @ tested[held]
    return outcomes
