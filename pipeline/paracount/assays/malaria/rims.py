"""The outline of a red cell, traced on rays from a point inside it."""

from dataclasses import dataclass

import numpy as np

from paracount_kernels import outlines
from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import Rings

RAYS = Rings(tuple(np.arange(1, 17) / 10), 16)
# The pale centre has an edge too, and so has each neighbour.
_PRIOR = (1 / (1 + (np.abs(np.array(RAYS.radii) - 1) / 0.42) ** 3)).astype(np.float32)


@dataclass(frozen=True)
class Rims:
    """By cell: its `RAYS` samples; per spoke, the rim's radius in the starting frame and the fall in density there."""

    samples: Array
    radii: Array
    falls: Array
    centres: Array
    axes: Array

    @classmethod
    def trace(cls, backend: Backend, image: Image, step: int, centres: Array, axes: Array) -> "Rims":
        samples = RAYS.sample(backend, image, step, centres, axes)
        edges, falls = outlines.trace_edges(samples, _PRIOR)
        radii = (edges + 1) * np.float32(RAYS.radii[0])
        moves, fitted = outlines.fit_ellipses(radii, RAYS.directions, axes)
        return cls(samples, radii, falls, centres + np.rint(moves * SUBPIXELS).astype(np.int64), fitted)


def diameters(axes: Array) -> Array:
    """In px, of the circles with the ellipses' areas."""
    return np.asarray(2 * np.sqrt(np.multiply(*outlines.semi_axes(axes))))
