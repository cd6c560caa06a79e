"""A trained RBF SVM in whole numbers, so that it scores alike on every device."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from paracount.learning.features import Features
from paracount_kernels.backend import Array, Backend, Column
from paracount_kernels.columns import backend_of, beside
from paracount_storage.errors import InputError

# Standardised features are rounded to 1/24; projected ones to 1/32 of the kernel's width.
_FEATURE_UNITS, _POINT_UNITS, _PROJECTION_UNITS = 24, 32, 4096
_DISTANCE_SHIFT = 2
_KERNEL_PEAK, _PLAIN_TABLE_SIZE = 32767, 32768
FEATURE_LIMIT = 127 / _FEATURE_UNITS
POINT_LIMIT = 127 / _POINT_UNITS
_OTHER_FEATURES = "the model was trained on other features than this version of paracount measures"


@cache
def _kernel_table() -> Array:
    squared_distances = (np.arange(3000) + 0.5) * (1 << _DISTANCE_SHIFT) / _POINT_UNITS**2
    return np.asarray(np.rint(_KERNEL_PEAK * np.exp(-squared_distances)), np.int16)


def _whole(values: Column) -> Column:
    """Rounded in place, to what 8 bits can hold."""
    return np.rint(values, out=values).clip(-127, 127, out=values)


def _to_int8(values: Column) -> Column:
    return _whole(values).astype(np.int8)


@dataclass(frozen=True, eq=False)
class Rounding:
    """How an SVM standardises its features and rounds them to 8 bits."""

    means: Array
    gains: Array

    def standardised(self, matrix: Column) -> Column:
        """Whole numbers, as float32."""
        values = (matrix - beside(matrix, self.means)).astype(np.float32, copy=False)
        values *= beside(matrix, self.gains)
        return _whole(values)

    def apply(self, matrix: Column) -> Column:
        return self.standardised(matrix).astype(np.int8)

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

    def score(self, backend: Backend, features: Features) -> Column:
        self.check_features(features.names)
        return self.score_matrix(backend, features.matrix)

    def score_matrix(self, backend: Backend, matrix: Column) -> Column:
        if matrix.shape[1] != len(self.feature_names):
            raise InputError(_OTHER_FEATURES)
        return self._scores(backend, matrix)

    def _scores(self, backend: Backend, matrix: Column) -> Column:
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

    def _scores(self, backend: Backend, matrix: Column) -> Column:
        points = _to_int8(backend_of(matrix).product(self.rounding.standardised(matrix), self._float_projection))
        sums = backend.rbf_sums(points, self.vectors, self.weights, _kernel_table(), _DISTANCE_SHIFT)
        return sums * float(self.weight_unit / _KERNEL_PEAK) + float(self.bias)


def to_unit_range(matrix: Column, lows: Array, highs: Array) -> Column:
    lows, spans = beside(matrix, lows), beside(matrix, np.where(highs > lows, highs - lows, 1))
    return (2 * (matrix - lows) / spans - 1).clip(-1, 1).astype(np.float32)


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

    def _scores(self, backend: Backend, matrix: Column) -> Column:
        # The weights sum to 0, so the constant taken out of the table does not change the score.
        table, shift, span = self._kernel
        points = _to_int8(127 * to_unit_range(matrix, self.lows, self.highs))
        sums = backend.rbf_sums(points, self.vectors, self.weights, table, shift)
        return sums * float(self.weight_unit * span / _KERNEL_PEAK) + float(self.bias)


AnySvm = Svm | PlainSvm
