"""Samples on rings around objects, and statistics of them that do not change when the object turns.

An object's frame is its centre, in 1/256 px of the full-size image, and a 2 x 2 matrix in px that takes the unit
circle to its outline.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.grids import SUBPIXELS, onto_grid
from paracount_kernels.jit import compiled

RING_STATISTICS = ("mean", "min", "max", "deviation", "lopsided", "elongated")


@dataclass(frozen=True)
class Rings:
    radii: tuple[float, ...]
    spokes: int

    @cached_property
    def directions(self) -> Array:
        """Unit (y, x) per spoke, rounded so that every machine's sine gives the same."""
        angles = np.arange(self.spokes) * (2 * np.pi / self.spokes)
        return np.round(np.column_stack([np.sin(angles), np.cos(angles)]), 6)

    @cached_property
    def pattern(self) -> Array:
        points = np.multiply.outer(self.radii, self.directions).reshape(-1, 2)
        return np.asarray(np.rint(points * SUBPIXELS), np.int32)

    def sample(self, backend: Backend, image: Image, step: int, centres: Array, axes: Array) -> Array:
        """Values by object, ring and spoke, from an image that was shrunk by `step`."""
        samples = sample_pattern(backend, image, step, centres, axes, self.pattern)
        return samples.reshape(len(centres), len(self.radii), self.spokes)

    def statistics(self, samples: Array) -> Array:
        """`RING_STATISTICS` by object, ring and statistic. The first three are levels, the rest differences."""
        out = np.empty((*samples.shape[:2], len(RING_STATISTICS)), np.float32)
        sin, cos = self.directions.T
        waves = np.rint(np.array([sin, cos, 2 * sin * cos, cos * cos - sin * sin]) * SUBPIXELS).astype(np.int64)
        _ring_statistics(samples.reshape(-1, self.spokes), waves, out.reshape(-1, len(RING_STATISTICS)))
        return out


def sample_pattern(backend: Backend, image: Image, step: int, centres: Array, axes: Array, pattern: Array) -> Array:
    frames = np.empty((len(centres), 6), np.int32)
    frames[:, :2] = onto_grid(centres, step)
    frames[:, 2:] = np.rint(axes.reshape(-1, 4) * (SUBPIXELS / step))
    return backend.sample(image, frames, pattern)


def rim_frames(ellipses: Array, directions: Array, spacing_px: float) -> tuple[Array, Array]:
    """A frame on each ellipse's rim in each direction, whose first axis points outwards and is `spacing_px` long."""
    axes = ellipses["axes"]
    spokes = (axes[:, None, :, 0] * directions[:, :1] + axes[:, None, :, 1] * directions[:, 1:]).reshape(-1, 2)
    rims = np.repeat(ellipses["centre"], len(directions), axis=0) + np.rint(spokes * SUBPIXELS).astype(np.int64)
    dy, dx = spokes.T * (spacing_px / np.sqrt(spokes[:, 0] ** 2 + spokes[:, 1] ** 2))
    return rims, np.column_stack([dy, -dx, dx, dy])


def circles(radii: Array | float) -> Array:
    return np.asarray(np.multiply.outer(radii, np.eye(2)))


@compiled
def _ring_statistics(rings: Array, waves: Array, out: Array) -> None:
    spokes = rings.shape[1]
    for i in range(len(rings)):
        total = squares = sin1 = cos1 = sin2 = cos2 = high = 0
        low = 65535
        for k in range(spokes):
            value: int = rings[i, k] + 0
            total, squares, low, high = total + value, squares + value * value, min(low, value), max(high, value)
            sin1, cos1 = sin1 + value * waves[0, k], cos1 + value * waves[1, k]
            sin2, cos2 = sin2 + value * waves[2, k], cos2 + value * waves[3, k]
        out[i, 0], out[i, 1], out[i, 2] = total / spokes, low, high
        out[i, 3] = np.sqrt(np.float32(squares * spokes - total * total)) / spokes
        out[i, 4] = np.sqrt(np.float32(sin1 * sin1 + cos1 * cos1)) / (spokes * SUBPIXELS)
        out[i, 5] = np.sqrt(np.float32(sin2 * sin2 + cos2 * cos2)) / (spokes * SUBPIXELS)
