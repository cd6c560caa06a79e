"""Global thresholds from histograms, which add up over tiles, and local ones from a fixed neighbourhood."""

import numpy as np

from paracount_kernels.backend import Array, Backend, Image


def otsu(counts: Array) -> int:
    """The last bin of the darker class, by Otsu's criterion in exact arithmetic."""
    bins = np.flatnonzero(counts)
    below = np.cumsum(counts[bins].astype(object))
    mass = np.cumsum(counts[bins].astype(object) * bins.astype(object))
    if len(bins) < 2:
        return int(bins.max(initial=0))
    separation = (mass[-1] * below[:-1] - mass[:-1] * below[-1]) ** 2
    return int(bins[np.argmax((separation << 32) // (below[:-1] * (below[-1] - below[:-1])))])


def local_threshold(backend: Backend, image: Image, radius: int, offset: int) -> Image:
    """Where pixels exceed the mean of the square around them by more than `offset`, which is not negative."""
    means = backend.box(image, radius)
    return (image > means) & (image - means > offset)
