"""Bright blobs as peaks of the scale-normalised Laplacian of Gaussian (LoG)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate

import numpy as np

from paracount_kernels.backend import GAIN_BITS, Array, Backend, Image, Table
from paracount_kernels.filters import ROUGHNESS_PER_DEVIATION, gaussian, gaussian_radius, gaussian_taps, scaled
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import circles, sample_pattern

# Rounding the smoothed image leaves ripples of up to this many units in its Laplacian.
_ROUNDING_RIPPLE = 4
CROSS = SUBPIXELS * np.array([(0, 0), (-1, 0), (0, -1), (1, 0), (0, 1)], np.int32)


@dataclass(frozen=True)
class ScaleSpace:
    """An image smoothed to ascending `sigmas`. In the LoG response, a disc of height h peaks near 0.74 h."""

    sigmas: tuple[float, ...]
    smoothed: list[Image]

    @property
    def gains(self) -> list[int]:
        return [round(sigma**2 * (1 << GAIN_BITS)) for sigma in self.sigmas]


def _increments(sigmas: Sequence[float]) -> list[float]:
    return [math.sqrt(sigma**2 - before**2) for before, sigma in zip((0, *sigmas), sigmas, strict=False)]


def reach_px(sigmas: Sequence[float]) -> int:
    """How far away a pixel can be and still affect a peak."""
    return sum(map(gaussian_radius, _increments(sigmas))) + 2


def scale_space(backend: Backend, image: Image, sigmas: Sequence[float]) -> ScaleSpace:
    """Keep `sigmas` under about 4 px by shrinking the image first: it is faster, and rounding matters less."""
    smoothed = accumulate(_increments(sigmas), partial(gaussian, backend), initial=image)
    return ScaleSpace(tuple(sigmas), list(smoothed)[1:])


def responses_at(backend: Backend, space: ScaleSpace, positions: Array) -> tuple[Array, Array]:
    """By level and position, in 1/256 px of the space's grid: the smoothed image, and the response."""
    crosses = np.array(
        [sample_pattern(backend, image, 1, positions, circles(1), CROSS) for image in space.smoothed], np.int64
    )
    # `Backend.peaks` has this Laplacian too, but only at whole pixels, and it keeps no image of it to sample.
    laplacians = (crosses @ (4, -1, -1, -1, -1)).clip(0, 65535)
    return crosses[..., 0], np.minimum(laplacians * np.array(space.gains)[:, None] >> GAIN_BITS, 65535)


@cache
def noise_gain(sigma: float) -> float:
    """The deviation of the response to white noise of deviation 1."""
    side = gaussian_taps(sigma) / 32768
    bell = np.concatenate([[0], side[:0:-1], side, [0]])
    curve = np.outer(np.convolve(bell, [-1, 2, -1], "same"), bell)
    return float(sigma**2 * np.linalg.norm(curve + curve.T))


def find_peaks(backend: Backend, space: ScaleSpace, noise: Image, deviations: float, *, reach: int = 1) -> Table:
    """`PEAK` rows for peaks across space and `reach` scales either way.

    Peaks stand `deviations` above the response to the noise in `noise`, a `noise_map`. Lower it to get fainter
    blobs and more false ones.
    """
    floors = [
        scaled(
            backend,
            noise,
            deviations * noise_gain(sigma) / ROUGHNESS_PER_DEVIATION,
            least=math.ceil(_ROUNDING_RIPPLE * sigma**2),
        )
        for sigma in space.sigmas
    ]
    return backend.peaks(space.smoothed, floors, reach, space.gains)
