"""A trained RBF SVM in whole numbers, so that it scores alike on every device."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from paracount.learning.features import Features
from paracount_kernels.backend import Array, Backend
from paracount_kernels.jit import compiled
from paracount_storage.errors import InputError

# Standardised features are rounded to 1/24; projected ones to 1/32 of the kernel's width.
_FEATURE_UNITS, _POINT_UNITS, _PROJECTION_UNITS = 24, 32, 4096
_DISTANCE_SHIFT = 2
_KERNEL_PEAK, _PLAIN_TABLE_SIZE = 32767, 32768
_ROWS_IN_CACHE = 256
FEATURE_LIMIT = 127 / _FEATURE_UNITS
POINT_LIMIT = 127 / _POINT_UNITS
_OTHER_FEATURES = "the model was trained on other features than this version of paracount measures"


@cache
def _kernel_table() -> Array:
    squared_distances = (np.arange(3000) + 0.5) * (1 << _DISTANCE_SHIFT) / _POINT_UNITS**2
    return np.asarray(np.rint(_KERNEL_PEAK * np.exp(-squared_distances)), np.int16)


def _to_int8(values: Array) -> Array:
    return np.asarray(np.rint(values, out=values).clip(-127, 127, out=values), np.int8)


def _projected(matrix: Array, means: Array, gains: Array, projection: Array) -> Array:
    matrix, points = np.ascontiguousarray(matrix), np.empty((len(matrix), projection.shape[1]), projection.dtype)
    standard = np.empty((_ROWS_IN_CACHE, len(means)), projection.dtype)
    for start in range(0, len(matrix), _ROWS_IN_CACHE):
        rows = matrix[start : start + _ROWS_IN_CACHE]
        _standardise(rows, means, gains, standard)
        np.matmul(standard[: len(rows)], projection, out=points[start : start + _ROWS_IN_CACHE])
    return _to_int8(points)


@compiled
def _standardise(matrix: Array, means: Array, gains: Array, out: Array) -> None:
    for i in range(len(matrix)):
        for j in range(len(means)):
            out[i, j] = min(max(np.rint((matrix[i, j] - means[j]) * gains[j]), np.float32(-127)), np.float32(127))


@dataclass(frozen=True, eq=False)
class Rounding:
    """How an SVM standardises its features and rounds them to 8 bits."""

    means: Array
    gains: Array

    def apply(self, matrix: Array) -> Array:
        rounded = np.empty(matrix.shape, np.float32)  # As in scoring, so that the loop is compiled only once.
        _standardise(np.ascontiguousarray(matrix), self.means, self.gains, rounded)
        return rounded.astype(np.int8)

    def restore(self, rounded: Array) -> Array:
        """Features that round to the same 8 bits again."""
        return np.asarray(rounded / self.gains + self.means, np.float32)


class _Scoring:
    feature_names: Array
    vectors: Array
    weights: Array

    def check_features(self, names: list[str]) -> None:
        if names != self.feature_names.tolist():
            raise InputError(_OTHER_FEATURES)

    def score(self, backend: Backend, features: Features) -> Array:
        self.check_features(features.names)
        return self.score_matrix(backend, features.matrix)

    def score_matrix(self, backend: Backend, matrix: Array) -> Array:
        if matrix.shape[1] != len(self.feature_names):
            raise InputError(_OTHER_FEATURES)
        return self._scores(backend, matrix)

    def _scores(self, backend: Backend, matrix: Array) -> Array:
        raise NotImplementedError

    def _check(self, **shapes: tuple[int, ...]) -> None:
        """`shapes` are those of the arrays that not every SVM has. The compiled loops check no bounds."""
        size, count = len(self.vectors), len(self.feature_names)
        shapes |= {"weights": (size,), "weight_unit": (), "bias": ()}
        types = self.feature_names.dtype.kind, self.vectors.dtype.name, self.weights.dtype.name
        arrays = {name: getattr(self, name) for name in shapes}
        if (
            types != ("U", "int8", "int16")
            or self.feature_names.shape != (count,)
            or not self.vectors.size
            or any(array.shape != shapes[name] or array.dtype.char not in "hilqfd" for name, array in arrays.items())
        ):
            raise ValueError("its arrays do not fit together")
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it holds values that are not numbers")


@dataclass(frozen=True, eq=False)
class Svm(_Scoring):
    """score = bias + sum of weight * exp(-|projected features - support vector|^2); positive accepts."""

    feature_names: Array
    means: Array
    deviations: Array
    projection: Array
    vectors: Array
    weights: Array
    weight_unit: Array
    bias: Array

    def __post_init__(self) -> None:
        count, (_, dimensions) = len(self.feature_names), self.vectors.shape
        self._check(means=(count,), deviations=(count,), projection=(count, dimensions))
        if not (self.deviations > 0).all():
            raise ValueError("a feature's deviation is not above 0")

    @classmethod
    def rounded(
        cls,
        names: list[str],
        means: Array,
        deviations: Array,
        projection: Array,
        vectors: Array,
        weights: Array,
        bias: float,
    ) -> "Svm":
        unit = np.abs(weights).max() / 32767
        return cls(
            np.array(names),
            means.astype(np.float32),
            deviations.astype(np.float32),
            np.rint(projection * (_PROJECTION_UNITS * _POINT_UNITS / _FEATURE_UNITS)).astype(np.int32),
            _to_int8(vectors * _POINT_UNITS),
            np.rint(weights / unit).astype(np.int16),
            np.array(unit, np.float64),
            np.array(bias, np.float64),
        )

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.means, _FEATURE_UNITS / self.deviations)

    @cached_property
    def _float_projection(self) -> Array:
        # Sums of whole numbers are exact in any order while they fit the significand.
        kind = np.float32 if 127 * np.abs(self.projection).sum(axis=0).max() < 2**24 else np.float64
        return np.asarray(self.projection / _PROJECTION_UNITS, kind)

    def _scores(self, backend: Backend, matrix: Array) -> Array:
        points = _projected(matrix, self.rounding.means, self.rounding.gains, self._float_projection)
        sums = backend.rbf_sums(points, self.vectors, self.weights, _kernel_table(), _DISTANCE_SHIFT)
        return np.asarray(sums * (self.weight_unit / _KERNEL_PEAK) + self.bias)


def to_unit_range(matrix: Array, lows: Array, highs: Array) -> Array:
    return np.asarray((2 * (matrix - lows) / np.where(highs > lows, highs - lows, 1) - 1).clip(-1, 1), np.float32)


@dataclass(frozen=True, eq=False)
class PlainSvm(_Scoring):
    """The textbook machine, on features scaled to -1..1. Its score is the distance from the separating plane."""

    feature_names: Array
    lows: Array
    highs: Array
    gamma: Array
    vectors: Array
    weights: Array
    weight_unit: Array
    bias: Array

    def __post_init__(self) -> None:
        count = len(self.feature_names)
        self._check(lows=(count,), highs=(count,), gamma=())
        if self.vectors.shape[1:] != (count,) or not self.gamma > 0:
            raise ValueError("its arrays do not fit together")

    @classmethod
    def rounded(
        cls, names: list[str], lows: Array, highs: Array, gamma: float, vectors: Array, weights: Array, bias: float
    ) -> "PlainSvm":
        norms = (vectors * vectors).sum(axis=1)
        margin = math.sqrt(weights @ np.exp(-gamma * (norms[:, None] + norms - 2 * vectors @ vectors.T)) @ weights)
        unit = np.abs(weights).max() / 32767
        whole = _to_int8(127 * vectors), np.rint(weights / unit).astype(np.int16)
        return cls(
            np.array(names), lows, highs, np.array(gamma), *whole, np.array(unit / margin), np.array(bias / margin)
        )

    @cached_property
    def _kernel(self) -> tuple[Array, int, float]:
        """The table, its shift, and the span that it covers. With a small gamma the kernel never falls far below 1."""
        farthest = 127**2 * min(11 / float(self.gamma), 4 * self.vectors.shape[1])
        shift = max(math.ceil(math.log2(farthest / _PLAIN_TABLE_SIZE)), 0)
        kernel = np.exp(-self.gamma * (np.arange(_PLAIN_TABLE_SIZE) + 0.5) * (1 << shift) / 127**2)
        span = 1 - kernel[-1]
        return np.rint(_KERNEL_PEAK * (kernel - kernel[-1]) / span).astype(np.int16), shift, float(span)

    def _scores(self, backend: Backend, matrix: Array) -> Array:
        # The weights sum to 0, so the constant taken out of the table does not change the score.
        table, shift, span = self._kernel
        points = _to_int8(127 * to_unit_range(matrix, self.lows, self.highs))
        sums = backend.rbf_sums(points, self.vectors, self.weights, table, shift)
        return np.asarray(sums * (self.weight_unit * span / _KERNEL_PEAK) + self.bias)


AnySvm = Svm | PlainSvm
