"""Teach a model from a few yes-or-no answers, without losing what it knows.

The deciding SVM gains a support vector at each answer. Their weights are the likeliest under a Gaussian-process prior
about the old scores, so few answers change little, and nothing changes far from any answer but the threshold.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from paracount.learning.candidates import Candidates
from paracount.learning.model import taught_name, taught_names
from paracount.learning.svm import FEATURE_LIMIT, POINT_LIMIT, AnySvm, Svm
from paracount_kernels.backend import Array, Backend

MOST_ANSWERS, _POOL_SIZE = 1500, 4000
# Log odds for one unit of an SVM's score. The second is lower, so that one slip of the hand does not decide the trust.
_STEEPNESS, _JUDGING_STEEPNESS = 3.0, 2.0
# The prior deviations of the change in score, at one place and everywhere at once.
_LOCAL_CHANGE, _COMMON_CHANGE = 0.9, 0.3
# Two of a run's candidates usually lie this far apart, squared, in widths of the kernel.
_USUAL_DISTANCE, _DIMENSIONS, _NEWTON_STEPS, _FOLDS = 1.0, 40, 12, 5


@dataclass(frozen=True)
class Answers:
    """By candidate: its features, its score, whether to accept it, and a number for its field."""

    matrix: Array
    scores: Array
    accept: Array
    groups: Array

    def __len__(self) -> int:
        return len(self.accept)

    def __getitem__(self, rows: Array) -> "Answers":
        return Answers(self.matrix[rows], self.scores[rows], self.accept[rows], self.groups[rows])

    @classmethod
    def joined(cls, parts: "list[Answers]") -> "Answers":
        columns = zip(*((part.matrix, part.scores, part.accept, part.groups) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def wrong(self, scores: Array) -> int:
        return int(((scores > 0) != self.accept).sum())

    def most_telling(self) -> "Answers":
        """The fit's cost grows with the cube of their number, and those far on the right side pull on nothing."""
        margins = np.where(self.accept, self.scores, -self.scores)
        return self[np.sort(np.argsort(margins, kind="stable")[:MOST_ANSWERS])]


def pool_of(fields: Iterable[Candidates]) -> Array:
    """The features of an even sample of their candidates."""
    matrix = np.concatenate([candidates.matrix for candidates in fields])
    return matrix[:: len(matrix) // _POOL_SIZE + 1]


def taught_svm(names: list[str], answers: Answers, pool: Array, trust: float = 1.0) -> Svm:
    """What to add to the scores. `pool` holds the features of the run's usual candidates, which set the metric.

    Only the share `trust` of the change is made.
    """
    answers = answers.most_telling()
    pool = np.concatenate([pool, answers.matrix])
    means, deviations = pool.mean(axis=0), np.maximum(pool.std(axis=0), 1e-3)

    def standard(matrix: Array) -> Array:
        return np.asarray(((matrix - means) / deviations).clip(-FEATURE_LIMIT, FEATURE_LIMIT), float)

    variances, components = (part[..., ::-1][..., :_DIMENSIONS] for part in np.linalg.eigh(np.cov(standard(pool).T)))
    # Halfway to white, since what tells a laboratory's false finds apart may be a small part of the variance.
    variances = np.maximum(variances, 1e-3 * variances[0] + 1e-9)
    projection = components * variances**-0.25 * np.sqrt(_USUAL_DISTANCE / 2 / np.sqrt(variances).sum())
    points = (standard(answers.matrix) @ projection).clip(-POINT_LIMIT, POINT_LIMIT)
    norms = (points * points).sum(axis=1)
    prior = _LOCAL_CHANGE**2 * np.exp(2 * points @ points.T - norms - norms[:, None]) + _COMMON_CHANGE**2

    weights = np.zeros(len(answers))
    for _ in range(_NEWTON_STEPS):
        change = prior @ weights
        chance = 1 / (1 + np.exp(-(_STEEPNESS * (answers.scores + change)).clip(-30, 30)))
        # Far from the answer the curvature vanishes, and a full step would overshoot.
        curvature = _STEEPNESS**2 * np.maximum(chance * (1 - chance), 0.25 * np.abs(answers.accept - chance))
        pull = curvature * change + _STEEPNESS * (answers.accept - chance)
        weights = np.linalg.solve(np.eye(len(answers)) + curvature[:, None] * prior, pull)
    weights *= trust
    local = _LOCAL_CHANGE**2 * weights + 1e-12
    return Svm.rounded(names, means, deviations, projection, points, local, _COMMON_CHANGE**2 * float(weights.sum()))


def held_out_scores(names: list[str], answers: Answers, pool: Array, backend: Backend) -> Array:
    """Each answer's new score from a fit without its field or, if there are few fields, without it."""
    _, folds = np.unique(answers.groups, return_inverse=True)
    folds, scores = (folds if folds.max() + 1 >= _FOLDS else np.arange(len(answers))) % _FOLDS, answers.scores.copy()
    for fold in np.unique(folds) if len(answers) > 1 else ():
        svm = taught_svm(names, answers[folds != fold], pool)
        scores[folds == fold] += svm.score_matrix(backend, answers.matrix[folds == fold])
    return scores


def earned_trust(answers: Answers, held_out: Array) -> float:
    """From 0, if the held-out scores explain the answers no better than the old, to 1 if a standard error better."""
    if answers.wrong(held_out) > answers.wrong(answers.scores):
        return 0.0
    signs = np.where(answers.accept, _JUDGING_STEEPNESS, -_JUDGING_STEEPNESS)
    gains = np.logaddexp(0, -signs * answers.scores) - np.logaddexp(0, -signs * held_out)
    return float(np.clip(gains.mean() * np.sqrt(len(gains)) / (gains.std(ddof=1) + 1e-9), 0, 1))


def with_taught(svms: Mapping[str, AnySvm], subject: str, svm: Svm) -> dict[str, AnySvm]:
    """`subject` names the SVM whose scores it adds to. What that was taught before stays."""
    return {**svms, taught_name(subject, len(taught_names(svms, subject)) + 1): svm}
