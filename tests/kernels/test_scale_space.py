"""Blobs as peaks of the Laplacian of Gaussian."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paracount_kernels import filters, scale_space

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_disc_peaks_at_its_own_scale(backend, level):
    sigmas = (1.6, 2.5, 4.0)
    y, x = np.indices((64, 72))
    image = backend.upload((10000 * (np.hypot(y - 30, x - 41) <= sigmas[level] * 2**0.5)).astype(np.uint16))
    space = scale_space.scale_space(backend, image, sigmas)
    peaks = backend.fetch(scale_space.find_peaks(backend, space, filters.noise_map(backend, image, 1000), 8, reach=2))
    strongest = peaks[peaks["response"].argmax()]
    assert (*strongest["pixel"], strongest["level"]) == (30, 41, level)
    assert strongest["response"] == pytest.approx(7360, rel=0.08)


@pytest.mark.parametrize("deviation", [30, 3000])
def test_the_floor_follows_the_noise(cpu, deviation):
    image = np.random.default_rng(0).normal(30000, deviation, (300, 300)).astype(np.uint16)
    space, noise = scale_space.scale_space(cpu, image, (1.2, 1.8)), filters.noise_map(cpu, image, 1)
    assert len(scale_space.find_peaks(cpu, space, noise, 2)) > 500
    inner = scale_space.find_peaks(cpu, space, noise, 12)["pixel"]
    assert not ((inner > 2) & (inner < 297)).all(axis=1).any()


@given(rngs)
def test_responses_at_peaks_equal_the_peaks(backend, rng):
    image = backend.upload(rng.integers(0, 65536, (40, 70), np.uint16))
    space = scale_space.scale_space(backend, image, (0.9, 1.7))
    peaks = backend.fetch(scale_space.find_peaks(backend, space, filters.noise_map(backend, image, 1), 0))
    (y, x), level, response = peaks["pixel"].T, peaks["level"], peaks["response"]
    smoothed, responses = scale_space.responses_at(backend, space, np.column_stack([y, x]) * 256)
    assert len(y) > 20
    assert (responses[level, np.arange(len(y))] == response).all()
    assert (smoothed[0] == backend.download(space.smoothed[0])[y, x]).all()
