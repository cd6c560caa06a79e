"""A trained RBF SVM in whole numbers, so that it scores alike on every device."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from paracount.learning.features import Features
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError

# Standardised features are rounded to 1/24; projected ones to 1/32 of the kernel's width.
_FEATURE_UNITS, _POINT_UNITS, _PROJECTION_UNITS = 24, 32, 4096
_DISTANCE_SHIFT = 2
_KERNEL_PEAK = 32767
FEATURE_LIMIT = 127 / _FEATURE_UNITS
POINT_LIMIT = 127 / _POINT_UNITS


@cache
def _kernel_table() -> Array:
    squared_distances = (np.arange(3000) + 0.5) * (1 << _DISTANCE_SHIFT) / _POINT_UNITS**2
    return np.asarray(np.rint(_KERNEL_PEAK * np.exp(-squared_distances)), np.int16)


def _to_int8(values: Array) -> Array:
    return np.asarray(np.rint(values, out=values).clip(-127, 127, out=values), np.int8)


@dataclass(frozen=True, eq=False)
class Svm:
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
        count, (size, dimensions) = len(self.feature_names), self.vectors.shape
        shapes = self.means.shape, self.deviations.shape, self.projection.shape, self.weights.shape
        types = self.vectors.dtype.name, self.weights.dtype.name
        if shapes != ((count,), (count,), (count, dimensions), (size,)) or types != ("int8", "int16"):
            raise ValueError("its arrays do not fit together")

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

    def score(self, backend: Backend, features: Features) -> Array:
        if features.names != self.feature_names.tolist():
            raise InputError("the model was trained on other features than this version of paracount measures")
        return self.score_matrix(backend, features.matrix)

    def score_matrix(self, backend: Backend, matrix: Array) -> Array:
        standard = _to_int8((matrix - self.means) * (_FEATURE_UNITS / self.deviations))
        # Whole numbers below 2**53, so the product is exact in any order of summation.
        points = _to_int8(standard.astype(np.float64) @ self.projection.astype(np.float64) / _PROJECTION_UNITS)
        sums = backend.rbf_sums(points, self.vectors, self.weights, _kernel_table(), _DISTANCE_SHIFT)
        return np.asarray(sums * (self.weight_unit / _KERNEL_PEAK) + self.bias)
