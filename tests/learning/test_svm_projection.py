"""An SVM's projection gives the same whole numbers on any machine."""

import numpy as np
import pytest

from paracount.learning.svm import Svm


@pytest.mark.parametrize("largest", [300, 2**24])
def test_an_svm_projects_in_exact_arithmetic(cpu, largest):
    rng, ones = np.random.default_rng(0), np.ones(40, np.float32)
    # Large terms that cancel, so that any rounding would show.
    matrix, half = np.tile(rng.integers(-127, 128, (300, 20)), 2), rng.integers(-largest, largest, (20, 8))
    projection = np.vstack([half, rng.integers(-400, 400, (20, 8)) - half]).astype(np.int32)
    points = np.rint(matrix @ projection / 4096).clip(-127, 127).astype(np.int8)
    for row in range(0, 300, 10):
        svm = Svm(
            ones.astype(str),
            0 * ones,
            24 * ones,
            projection,
            points[[row]],
            np.ones(1, np.int16),
            np.array(1),
            np.array(0),
        )
        scores = svm.score_matrix(cpu, matrix.astype(np.float32))
        np.testing.assert_allclose(scores, np.exp(-(((points - 1.0 * points[row]) / 32) ** 2).sum(axis=1)), atol=0.0025)
