"""Neighbours among points."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paracount_kernels import points

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.integers(0, 40), st.integers(0, 60))
def test_close_pairs(rng, count, distance):
    first, second = rng.integers(-50, 100, (count, 2)), rng.integers(-50, 100, (30, 2))
    expected = np.nonzero(((first[:, None] - second) ** 2).sum(axis=2) <= distance**2)
    np.testing.assert_array_equal(points.close_pairs(first, second, distance), expected)


def test_close_pairs_in_a_wide_and_empty_field():
    far = np.array([[0, 0], [3, 4], [250_000_000, 250_000_000], [250_000_000, 250_000_006]])
    assert np.transpose(points.close_pairs(far, far[1:], 5)).tolist() == [[0, 0], [1, 0], [2, 1], [3, 2]]


def test_suppression_frees_a_point_whose_competitor_lost():
    chain = np.array([0, 1, 2]), np.array([1, 2, 3])
    assert points.suppress(np.array([4, 3, 2, 1]), *chain, rounds=2).tolist() == [True, False, True, False]
    assert points.suppress(np.array([1, 1, 1, 1]), *chain, rounds=1).tolist() == [True, False, False, False]


@given(rngs)
def test_connected_groups(rng):
    first, second = rng.integers(0, 40, (2, 25))
    linked = np.eye(40, dtype=bool)
    linked[first, second] = linked[second, first] = True
    reachable = np.linalg.matrix_power(linked, 40)
    assert (points.connected_groups(40, first, second) == reachable.argmax(axis=1)).all()
