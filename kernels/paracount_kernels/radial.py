"""Samples on rings around objects, and statistics of them that do not change when the object turns.

An object's frame is its centre, in 1/256 px of the full-size image, and a 2 x 2 matrix in px that takes the unit
circle to its outline. One matrix, as a NumPy array, can serve all the objects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount_kernels.backend import Array, Backend, Column, Image, Statistic, Table
from paracount_kernels.columns import backend_of, beside
from paracount_kernels.grids import SUBPIXELS, onto_grid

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

    def sample(self, backend: Backend, image: Image, step: int, centres: Column, axes: Column) -> Column:
        """Values by object, ring and spoke, from an image that was shrunk by `step`."""
        samples = sample_pattern(backend, image, step, centres, axes, self.pattern)
        return samples.reshape(len(centres), len(self.radii), self.spokes)

    def statistics(self, samples: Column) -> Column:
        """By object, ring and `Statistic`."""
        rows = backend_of(samples).ring_statistics(samples.reshape(-1, self.spokes), self._harmonics)
        return rows.reshape(*samples.shape[:2], len(Statistic))


def sample_pattern(backend: Backend, image: Image, step: int, centres: Column, axes: Column, pattern: Array) -> Column:
    return backend.sample(image, backend_of(centres).frames(onto_grid(centres, step), axes, step), pattern)


def rim_frames(ellipses: Table, directions: Array, spacing_px: float) -> tuple[Column, Column]:
    """A frame on each ellipse's rim in each direction, whose first axis points outwards and is `spacing_px` long."""
    axes, around = ellipses["axes"], beside(ellipses, directions)
    spokes = axes[:, None, :, 0] * around[:, :1] + axes[:, None, :, 1] * around[:, 1:]
    rims = ellipses["centre"][:, None] + np.rint(spokes * SUBPIXELS).astype(np.int64)
    dy, dx = spokes.reshape(-1, 2).T
    scale = spacing_px / np.sqrt(dy * dy + dx * dx)
    return rims.reshape(-1, 2), turned(dy * scale, dx * scale)


def turned(down: Column, across: Column) -> Column:
    """The axes of circles, whose first one points that way and is that long."""
    return np.stack([down, -across, across, down], axis=1)


def circles(radii: Column | float) -> Column:
    return radii * np.eye(2) if isinstance(radii, int | float) else radii[:, None, None] * beside(radii, np.eye(2))
