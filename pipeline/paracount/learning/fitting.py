"""Fit an RBF SVM, then make it compact.

An ordinary SVM on this many examples would keep thousands of support vectors. So one is fitted to a sample, a fixed
budget of its vectors is kept, and the vectors, their weights and the kernel's metric are then tuned on every example.
"""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from paracount.learning.svm import FEATURE_LIMIT, POINT_LIMIT, Svm
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError

_SAMPLE_SIZE = 2000
_BATCH_SIZE = 256


@dataclass(frozen=True)
class Examples:
    """One row per candidate: its features, whether to accept it, and how much it counts."""

    matrix: Array
    accept: Array
    weights: Array

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        columns = zip(*((part.matrix, part.accept, part.weights) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def thinned(self, rng: np.random.Generator, share: float = 0.3) -> "Examples":
        """Keep only a share of the rejected candidates, which far outnumber the rest, and weigh them up."""
        kept = self.accept | (rng.random(len(self.accept)) < share)
        return Examples(
            self.matrix[kept], self.accept[kept], np.where(self.accept, 1, 1 / share)[kept] * self.weights[kept]
        )

    def with_total_weight(self, total: float) -> "Examples":
        return Examples(self.matrix, self.accept, self.weights * (total / self.weights.sum()))


@dataclass(frozen=True)
class Schedule:
    vectors: int = 192
    dimensions: int = 32
    steps: int = 8000
    rate: float = 0.006
    decay: float = 0.03  # pulls the weights and the metric towards 0
    jitter: float = 0.18  # noise on the standardised features


def fit_support_vectors(
    points: Array, accept: Array, device: str, gamma: float = 1.0, cost: float = 3.0
) -> tuple[Array, Array, float]:
    """Support vectors, weights and bias for exp(-gamma distance^2), from cuML on CUDA or else scikit-learn."""
    _require_both_classes(accept)
    if device == "cuda" and find_spec("cuml"):
        from cuml.svm import SVC

        machine = SVC(C=cost, gamma=gamma, output_type="numpy")
    else:
        from sklearn.svm import SVC

        machine = SVC(C=cost, gamma=gamma)
    # Unlike scikit-learn, cuML keeps float32, in which the large weights that go with a small gamma do not cancel.
    machine.fit(points.astype(np.float64), accept.astype(np.float32))
    return machine.support_vectors_, machine.dual_coef_[0], float(np.ravel(machine.intercept_)[0])


def _require_both_classes(accept: Array) -> None:
    if accept.all() or not accept.any():
        lacking = "rejected" if accept.any() else "accepted"
        raise InputError(f"the images give no example of a candidate that should be {lacking}. Add more images")


def fit_svm(names: list[str], examples: Examples, schedule: Schedule, *, seed: int = 0, device: str = "cpu") -> Svm:
    _require_both_classes(examples.accept)
    rng = np.random.default_rng(seed)
    odds = examples.weights / examples.weights.sum()
    means, deviations = examples.matrix.mean(axis=0), np.maximum(examples.matrix.std(axis=0), 1e-3)
    standard = ((examples.matrix - means) / deviations).clip(-FEATURE_LIMIT, FEATURE_LIMIT)

    # Both classes get half of the sample, since one of them may be rare.
    classes = [np.flatnonzero(examples.accept == side) for side in (False, True)]
    sample = np.unique([rng.choice(rows, _SAMPLE_SIZE // 2, p=odds[rows] / odds[rows].sum()) for rows in classes])
    variances, components = np.linalg.eigh(np.cov(standard[sample].T))
    projection = components[:, ::-1][:, : schedule.dimensions] / np.sqrt(variances.sum())
    vectors, weights, bias = fit_support_vectors(standard[sample] @ projection, examples.accept[sample], device)
    kept = rng.permutation(len(vectors))[: schedule.vectors]

    parts = [np.array(part, np.float32) for part in (projection, vectors[kept], weights[kept] / 3, [bias])]
    batches = rng.choice(len(odds), (schedule.steps, _BATCH_SIZE), p=odds)
    _tune(parts, standard, np.where(examples.accept, 1, -1).astype(np.float32), batches, schedule, rng)
    projection, vectors, weights, offset = parts
    return Svm.rounded(names, means, deviations, projection, vectors, weights, float(offset[0]))


def _tune(
    parts: list[Array], standard: Array, signs: Array, batches: Array, schedule: Schedule, rng: np.random.Generator
) -> None:
    """Adam with a cosine schedule, in place on (projection, vectors, weights, bias)."""
    rate_shares, decays = (0.25, 1.0, 4.0, 1.0), (1.0, 0.0, 0.1, 0.0)
    moments = [(np.zeros_like(part), np.zeros_like(part)) for part in parts]
    jitter = schedule.jitter * rng.standard_normal((16 * _BATCH_SIZE, standard.shape[1]), np.float32)
    for step, rows in enumerate(batches):
        start = rng.integers(len(jitter) - _BATCH_SIZE)
        gradients = _hinge_gradients(parts, standard[rows] + jitter[start : start + _BATCH_SIZE], signs[rows])
        rate = schedule.rate * min(1, (step + 1) / 200) * (1 + float(np.cos(np.pi * step / len(batches)))) / 2
        for part, gradient, (mean, square), share, decay in zip(
            parts, gradients, moments, rate_shares, decays, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            part -= rate * (share * mean / (np.sqrt(square) + 1e-7) + decay * schedule.decay * part)
        parts[1].clip(-POINT_LIMIT, POINT_LIMIT, out=parts[1])


def _hinge_gradients(parts: list[Array], batch: Array, signs: Array) -> list[Array]:
    """Of the Huberised hinge loss, which is squared near the margin and linear for gross errors."""
    projection, vectors, weights, bias = parts
    points = (batch @ projection).clip(-POINT_LIMIT, POINT_LIMIT)
    distances = (points * points).sum(axis=1)[:, None] + (vectors * vectors).sum(axis=1) - 2 * points @ vectors.T
    kernel = np.exp(-np.minimum(distances, 30))
    by_score = -signs * (1 - signs * (kernel @ weights + bias)).clip(0, 2) / len(signs)
    # Most examples are soon beyond the margin, and pull on nothing.
    batch, points, kernel, by_score = (part.compress(by_score != 0, 0) for part in (batch, points, kernel, by_score))
    pull = 2 * kernel * by_score[:, None] * weights
    by_point = pull @ vectors - points * pull.sum(axis=1)[:, None]
    by_vector = pull.T @ points - vectors * pull.sum(axis=0)[:, None]
    return [batch.T @ by_point, by_vector, by_score @ kernel, by_score.sum(keepdims=True)]
