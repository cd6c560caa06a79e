"""Smoothing, morphology and pyramids."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from paracount_kernels import filters

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.floats(0.7, 5))
def test_gaussian_follows_scipy(cpu, rng, sigma):
    image = rng.integers(0, 4096, (50, 60)).astype(np.uint16)
    expected = ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", truncate=3)
    assert abs(filters.gaussian(cpu, image, sigma) - expected).max() < 2


@given(rngs, st.integers(1, 4))
def test_morphology_follows_scipy(cpu, rng, radius):
    image, size = rng.integers(0, 4096, (30, 40)).astype(np.uint16), 2 * radius + 1
    assert (filters.opening(cpu, image, radius) == ndimage.grey_opening(image, size, mode="nearest")).all()
    assert (filters.closing(cpu, image, radius) == ndimage.grey_closing(image, size, mode="nearest")).all()


def test_pyramid_halves_and_keeps_the_mean(cpu):
    levels = filters.pyramid(cpu, np.full((33, 20), 77, np.uint16), 3)
    assert [level.shape for level in levels] == [(33, 20), (17, 10), (9, 5)]
    assert (levels[2] == 77).all()
