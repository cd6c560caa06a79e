"""Samples on rings around objects, and statistics of them that do not change when the object turns.

An object's frame is its centre, in 1/256 px of the full-size image, and a 2 x 2 matrix in px that takes the unit
circle to its outline.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.grids import SUBPIXELS, onto_grid
from paracount_kernels.jit import compiled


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
    def _harmonics(self) -> Array:
        sin, cos = self.directions.T
        return np.asarray(np.rint(np.array([sin, cos, 2 * sin * cos, cos * cos - sin * sin]) * SUBPIXELS), np.int32)

    def sample(self, backend: Backend, image: Image, step: int, centres: Array, axes: Array) -> Array:
        """Values by object, ring and spoke, from an image that was shrunk by `step`."""
        samples = sample_pattern(backend, image, step, centres, axes, self.pattern)
        return samples.reshape(len(centres), len(self.radii), self.spokes)

    def statistics(self, samples: Array) -> Array:
        """By object, ring and `Statistic`."""
        out = np.empty((*samples.shape[:2], len(Statistic)), np.float32)
        _ring_statistics(samples.reshape(-1, self.spokes), self._harmonics, out.reshape(-1, len(Statistic)))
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
def _ring_statistics(rings: Array, harmonics: Array, out: Array) -> None:
    """Every sum is a whole number, and so exact."""
    spokes = rings.shape[1]
    for i in range(len(rings)):
        total = squares = sin1 = cos1 = sin2 = cos2 = highest = 0
        lowest = 65535
        for k in range(spokes):
            value: Any = np.int64(rings[i, k])
            total, squares = total + value, squares + value * value
            lowest, highest = min(lowest, value), max(highest, value)
            sin1, cos1 = sin1 + value * harmonics[0, k], cos1 + value * harmonics[1, k]
            sin2, cos2 = sin2 + value * harmonics[2, k], cos2 + value * harmonics[3, k]
        out[i, Statistic.MEAN.value] = total / spokes
        out[i, Statistic.MIN.value], out[i, Statistic.MAX.value] = lowest, highest
        out[i, Statistic.DEVIATION.value] = np.sqrt(np.float32(squares * spokes - total**2)) / np.float32(spokes)
        out[i, Statistic.LOPSIDED.value] = np.sqrt(np.float32(sin1**2 + cos1**2)) / np.float32(spokes * SUBPIXELS)
        out[i, Statistic.ELONGATED.value] = np.sqrt(np.float32(sin2**2 + cos2**2)) / np.float32(spokes * SUBPIXELS)
