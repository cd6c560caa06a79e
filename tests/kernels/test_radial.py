"""Statistics of samples on rings."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paracount_kernels.backend import Statistic
from paracount_kernels.radial import Rings

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs, st.integers(0, 50), st.sampled_from([8, 12, 64]))
def test_ring_statistics_follow_numpy(rng, count, spokes):
    samples = rng.choice([0, 1, 40_000, 65535], (count, 3, spokes)).astype(np.uint16)
    harmonics = np.abs(np.fft.rfft(samples)[..., 1:3]) / spokes
    plain = [statistic(samples, axis=2) for statistic in (np.mean, np.min, np.max, np.std)]
    found = Rings((1.0, 2.0, 3.0), spokes).statistics(samples)
    np.testing.assert_allclose(
        found[..., [Statistic.MEAN, Statistic.MIN, Statistic.MAX, Statistic.DEVIATION]], np.dstack(plain), rtol=1e-6
    )
    np.testing.assert_allclose(found[..., [Statistic.LOPSIDED, Statistic.ELONGATED]], harmonics, atol=100)
