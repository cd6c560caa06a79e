"""Global and local thresholds."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.filters import threshold_local, threshold_otsu

from paracount_kernels import thresholds

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(rngs)
def test_thresholds_follow_scikit_image(cpu, rng):
    image = (rng.gamma(2, 20, (40, 40)) + 300 * (rng.random((40, 40)) < 0.3)).astype(np.uint16)
    assert thresholds.otsu(cpu.histogram(image, 0)) == threshold_otsu(image)
    means = threshold_local(image.astype(float), 7, "mean", mode="nearest")
    assert (thresholds.local_threshold(cpu, image, 3, 5) == (image > np.floor(means + 0.5) + 5)).all()


def test_otsu_of_a_flat_image_leaves_no_foreground():
    assert thresholds.otsu(np.array([0, 0, 9, 0])) == 2
