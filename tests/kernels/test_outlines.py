"""Traced outlines and their ellipses."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paracount_kernels import filters, outlines
from paracount_kernels.radial import Rings, circles

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs)
def test_an_outline_does_not_depend_on_the_others_in_its_batch(cpu, rng):
    samples, prior = rng.integers(0, 9000, (150, 16, 16), np.uint16), np.ones(16, np.float32)
    together, row = cpu.trace_edges(samples, prior), rng.integers(150)
    np.testing.assert_array_equal(np.array(together)[:, row : row + 1], cpu.trace_edges(samples[row : row + 1], prior))


@given(st.floats(0, 3.14), st.floats(1, 1.6))
def test_tracing_recovers_an_ellipse(cpu, angle, stretch):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    axes = turn @ np.diag([11 * stretch, 11]) @ turn.T
    labels = np.zeros((80, 80), np.int32)
    outlines.paint_ellipses(labels, np.array([[41, 38]]) * 256, axes[None])
    image = filters.gaussian(cpu, (labels * 9000).astype(np.uint16), 1)
    rays, start = Rings(tuple(np.arange(1, 17) / 8), 16), circles(np.array([13.0]))
    edges, _ = cpu.trace_edges(rays.sample(cpu, image, 1, np.array([[40, 40]]) * 256, start), np.ones(16, np.float32))
    move, fitted = cpu.fit_ellipses((edges + 1) / 8, rays.directions, start)
    np.testing.assert_allclose(move[0], (1, -2), atol=0.5)
    np.testing.assert_allclose(fitted[0], axes, atol=0.9)
