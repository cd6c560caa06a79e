"""Samples on rings around objects, and statistics of them that do not change when the object turns.

An object's frame is its centre, in 1/256 px of the full-size image, and a 2 x 2 matrix in px that takes the unit
circle to its outline.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.grids import SUBPIXELS, onto_grid
from paracount_kernels.jit import LANES, compiled


class Statistic(IntEnum):
    """The last axis of `Rings.statistics`. The first three are grey levels, and the rest are differences of them."""

    MEAN = 0
    MIN = 1
    MAX = 2
    DEVIATION = 3
    LOPSIDED = 4
    """The amplitude of the first harmonic round the ring."""
    ELONGATED = 5
    """The amplitude of the second harmonic."""


# Model files hold these in the names of their features.
RING_STATISTICS = tuple(statistic.name.lower() for statistic in Statistic)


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

    @cached_property
    def _waves(self) -> Array:
        sin, cos = self.directions.T
        return np.asarray(np.rint(np.array([sin, cos, 2 * sin * cos, cos * cos - sin * sin]) * SUBPIXELS), np.int32)

    def sample(self, backend: Backend, image: Image, step: int, centres: Array, axes: Array) -> Array:
        """Values by object, ring and spoke, from an image that was shrunk by `step`."""
        samples = sample_pattern(backend, image, step, centres, axes, self.pattern)
        return samples.reshape(len(centres), len(self.radii), self.spokes)

    def statistics(self, samples: Array) -> Array:
        """By object, ring and `Statistic`."""
        out = np.empty((*samples.shape[:2], len(Statistic)), np.float32)
        _ring_statistics(samples.reshape(-1, self.spokes), self._waves, out.reshape(-1, len(Statistic)))
        return out


def sample_pattern(backend: Backend, image: Image, step: int, centres: Array, axes: Array, pattern: Array) -> Array:
    frames = np.empty((len(centres), 6), np.int32)
    _fill_frames(
        np.ascontiguousarray(onto_grid(centres, step)), np.ascontiguousarray(axes, float).reshape(-1, 4), step, frames
    )
    return backend.sample(image, frames, pattern)


@compiled
def _fill_frames(centres: Array, axes: Array, step: int, frames: Array) -> None:
    for i in range(len(frames)):
        frames[i, 0], frames[i, 1] = centres[i, 0], centres[i, 1]
        for k in range(4):
            frames[i, 2 + k] = np.rint(axes[i, k] * (SUBPIXELS / step))


def rim_frames(ellipses: Array, directions: Array, spacing_px: float) -> tuple[Array, Array]:
    """A frame on each ellipse's rim in each direction, whose first axis points outwards and is `spacing_px` long."""
    axes = ellipses["axes"]
    spokes = (axes[:, None, :, 0] * directions[:, :1] + axes[:, None, :, 1] * directions[:, 1:]).reshape(-1, 2)
    rims = np.repeat(ellipses["centre"], len(directions), axis=0) + np.rint(spokes * SUBPIXELS).astype(np.int64)
    dy, dx = spokes.T * (spacing_px / np.sqrt(spokes[:, 0] ** 2 + spokes[:, 1] ** 2))
    return rims, np.column_stack([dy, -dx, dx, dy])


def circles(radii: Array | float) -> Array:
    axes = np.zeros((*np.shape(radii), 2, 2))
    axes[..., 0, 0] = axes[..., 1, 1] = radii
    return axes


@compiled
def _ring_statistics(rings: Array, waves: Array, out: Array) -> None:
    """Rings go in batches, so that each has a lane of a vector. Every sum is a whole number, and so exact."""
    spokes = rings.shape[1]
    values, sums = np.zeros(LANES, np.int32), np.empty((7, LANES), np.int32)
    squares, results = np.empty(LANES), np.empty((out.shape[1], LANES), np.float32)
    for first in range(0, len(rings), LANES):
        batch = rings[first : first + LANES]
        for i in range(LANES):
            sums[0, i] = sums[1, i] = sums[2, i] = sums[3, i] = sums[4, i] = sums[6, i] = 0
            sums[5, i], squares[i] = 65535, 0
        for k in range(spokes):
            for i in range(len(batch)):
                values[i] = batch[i, k]
            sin1, cos1, sin2, cos2 = waves[0, k], waves[1, k], waves[2, k], waves[3, k]
            for i in range(LANES):
                value = values[i]
                for row, wave in ((0, sin1), (1, cos1), (2, sin2), (3, cos2), (4, np.int32(1))):
                    sums[row, i] += value * wave
                sums[5, i], sums[6, i] = min(sums[5, i], value), max(sums[6, i], value)
                squares[i] += float(value) ** 2
        for i in range(LANES):
            results[0, i], results[1, i], results[2, i] = sums[4, i] / spokes, sums[5, i], sums[6, i]
            results[3, i] = np.sqrt(np.float32(squares[i] * spokes - float(sums[4, i]) ** 2)) / np.float32(spokes)
            for row in range(2):
                power = np.int64(sums[2 * row, i]) ** 2 + np.int64(sums[2 * row + 1, i]) ** 2
                results[4 + row, i] = np.sqrt(np.float32(power)) / np.float32(spokes * SUBPIXELS)
        for i in range(len(batch)):
            for row in range(6):
                out[np.uint64(first + i), row] = results[row, i]
