"""Smoothing, pyramids, morphology and noise, written once over the primitives."""

import math
from functools import cache

import numpy as np

from paracount_kernels.backend import NOISE_BLOCK, TAP_BITS, Array, Backend, Image

# For white noise of deviation s, a - b - c + d has a mean magnitude of 2 s sqrt(2 / pi).
ROUGHNESS_PER_DEVIATION = 1.596
NOISE_REACH_PX = 3 * NOISE_BLOCK


def gaussian_radius(sigma: float) -> int:
    return max(1, int(3 * sigma + 0.5))


@cache
def gaussian_taps(sigma: float) -> Array:
    """The centre and one side of a Gaussian, cut at three deviations, as integers that sum to 2**15."""
    bell = np.exp(-0.5 * (np.arange(gaussian_radius(sigma) + 1) / sigma) ** 2)
    taps = np.rint(bell / (2 * bell.sum() - 1) * (1 << TAP_BITS)).astype(np.int64)
    taps[0] = (1 << TAP_BITS) - 2 * taps[1:].sum()
    return np.asarray(taps)


def gaussian(backend: Backend, image: Image, sigma: float) -> Image:
    return backend.convolve(image, gaussian_taps(sigma))


def pyramid(backend: Backend, image: Image, depth: int) -> list[Image]:
    """The image and `depth - 1` further ones, each half the size of the last."""
    levels = [image]
    for _ in range(depth - 1):
        levels.append(backend.shrink(levels[-1], 2))
    return levels


def opening(backend: Backend, image: Image, radius: int) -> Image:
    """Remove bright details that the square of this radius does not fit into."""
    return backend.extreme(backend.extreme(image, radius, largest=False), radius, largest=True)


def closing(backend: Backend, image: Image, radius: int) -> Image:
    """Fill dark details that the square of this radius does not fit into."""
    return backend.extreme(backend.extreme(image, radius, largest=True), radius, largest=False)


def noise_map(backend: Backend, image: Image, grey_step: Array | int) -> Image:
    """The roughness around each 8 x 8 block, never below that of rounding to grey levels `grey_step` apart.

    The minimum of neighbouring blocks keeps small objects from passing for noise; the mean then steadies it.
    """
    lowest = backend.extreme(backend.roughness(image), 1, largest=False)
    rounding = np.ceil(ROUGHNESS_PER_DEVIATION * grey_step / math.sqrt(12))
    return backend.xp.maximum(backend.box(lowest, 1), backend.constant(rounding.astype(np.uint16)))


def scaled(backend: Backend, image: Image, factor: float, least: int = 0) -> Image:
    """`image * factor` in 8-bit fixed point, clipped between `least` and 65535."""
    product = image.astype(np.uint32) * np.uint32(round(factor * 256)) >> np.uint32(8)
    return product.clip(np.uint32(least), np.uint32(65535)).astype(np.uint16)
