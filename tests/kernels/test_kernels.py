"""What is built once on top of the primitives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_local, threshold_otsu

from paracount.learning.svm import Svm
from paracount_kernels import filters, outlines, points, scale_space, thresholds
from paracount_kernels.radial import Rings, circles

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


@given(rngs)
def test_thresholds_follow_scikit_image(cpu, rng):
    image = (rng.gamma(2, 20, (40, 40)) + 300 * (rng.random((40, 40)) < 0.3)).astype(np.uint16)
    assert thresholds.otsu(cpu.histogram(image, 0)) == threshold_otsu(image)
    means = threshold_local(image.astype(float), 7, "mean", mode="nearest")
    assert (thresholds.local_threshold(cpu, image, 3, 5) == (image > np.floor(means + 0.5) + 5)).all()


def test_otsu_of_a_flat_image_leaves_no_foreground():
    assert thresholds.otsu(np.array([0, 0, 9, 0])) == 2


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_disc_peaks_at_its_own_scale(backend, level):
    sigmas = (1.6, 2.5, 4.0)
    y, x = np.indices((64, 72))
    image = backend.upload((10000 * (np.hypot(y - 30, x - 41) <= sigmas[level] * 2**0.5)).astype(np.uint16))
    space = scale_space.scale_space(backend, image, sigmas)
    peaks = scale_space.find_peaks(backend, space, filters.noise_map(backend, image, 1000), 8, reach=2)
    pixels, levels, responses = scale_space.Peaks.from_rows(peaks)
    assert (*pixels[responses.argmax()], levels[responses.argmax()]) == (30, 41, level)
    assert responses.max() == pytest.approx(7360, rel=0.08)


@pytest.mark.parametrize("deviation", [30, 3000])
def test_the_floor_follows_the_noise(cpu, deviation):
    image = np.random.default_rng(0).normal(30000, deviation, (300, 300)).astype(np.uint16)
    space, noise = scale_space.scale_space(cpu, image, (1.2, 1.8)), filters.noise_map(cpu, image, 1)
    assert len(scale_space.find_peaks(cpu, space, noise, 2)) > 500
    inner = scale_space.find_peaks(cpu, space, noise, 12)[:, :2]
    assert not ((inner > 2) & (inner < 297)).all(axis=1).any()


@given(rngs, st.integers(0, 40), st.integers(0, 60))
def test_close_pairs(rng, count, distance):
    first, second = rng.integers(-50, 100, (count, 2)), rng.integers(-50, 100, (30, 2))
    expected = np.nonzero(((first[:, None] - second) ** 2).sum(axis=2) <= distance**2)
    np.testing.assert_array_equal(points.close_pairs(first, second, distance), expected)


def test_close_pairs_in_a_wide_and_empty_field():
    far = np.array([[0, 0], [3, 4], [250_000_000, 250_000_000], [250_000_000, 250_000_006]])
    assert np.transpose(points.close_pairs(far, far[1:], 5)).tolist() == [[0, 0], [1, 0], [2, 1], [3, 2]]


@given(rngs)
def test_responses_at_peaks_are_the_peaks_own(backend, rng):
    image = backend.upload(rng.integers(0, 65536, (40, 70), np.uint16))
    space = scale_space.scale_space(backend, image, (0.9, 1.7))
    y, x, level, response = scale_space.find_peaks(backend, space, filters.noise_map(backend, image, 1), 0).T
    smoothed, responses = scale_space.responses_at(backend, space, np.column_stack([y, x]) * 256)
    assert len(y) > 20
    assert (responses[level, np.arange(len(y))] == response).all()
    assert (smoothed[0] == backend.download(space.smoothed[0])[y, x]).all()


@given(rngs, st.integers(0, 50), st.sampled_from([8, 12, 64]))
def test_ring_statistics_follow_numpy(rng, count, spokes):
    samples = rng.choice([0, 1, 40_000, 65535], (count, 3, spokes)).astype(np.uint16)
    waves = np.abs(np.fft.rfft(samples)[..., 1:3]) / spokes
    plain = [statistic(samples, axis=2) for statistic in (np.mean, np.min, np.max, np.std)]
    found = Rings((1.0, 2.0, 3.0), spokes).statistics(samples)
    np.testing.assert_allclose(found[..., :4], np.dstack(plain), rtol=1e-6)
    np.testing.assert_allclose(found[..., 4:], waves, atol=100)


@given(rngs)
def test_an_outline_does_not_depend_on_the_others_in_its_batch(rng):
    samples, prior = rng.integers(0, 9000, (150, 16, 16), np.uint16), np.ones(16, np.float32)
    together, row = outlines.trace_edges(samples, prior), rng.integers(150)
    np.testing.assert_array_equal(
        np.array(together)[:, row : row + 1], outlines.trace_edges(samples[row : row + 1], prior)
    )


def test_suppression_frees_a_point_whose_rival_lost():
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


@given(st.floats(0, 3.14), st.floats(1, 1.6))
def test_tracing_recovers_an_ellipse(cpu, angle, stretch):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    axes = turn @ np.diag([11 * stretch, 11]) @ turn.T
    labels = np.zeros((80, 80), np.int32)
    outlines.paint_ellipses(labels, np.array([[41, 38]]) * 256, axes[None])
    image = filters.gaussian(cpu, (labels * 9000).astype(np.uint16), 1)
    rays, start = Rings(tuple(np.arange(1, 17) / 8), 16), circles(np.array([13.0]))
    edges, _ = outlines.trace_edges(
        rays.sample(cpu, image, 1, np.array([[40, 40]]) * 256, start), np.ones(16, np.float32)
    )
    move, fitted = outlines.fit_ellipses((edges + 1) / 8, rays.directions, start)
    np.testing.assert_allclose(move[0], (1, -2), atol=0.5)
    np.testing.assert_allclose(fitted[0], axes, atol=0.9)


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
