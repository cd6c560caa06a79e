"""The outline of a nucleus or a red cell: traced on rays from a point inside it, and fitted with an ellipse.

An ellipse is a centre, in 1/256 px, and `axes`, the 2 x 2 matrix in px that takes the unit circle to its outline.
"""

from dataclasses import dataclass

import numpy as np

from paracount_kernels.backend import Array, Backend, Column, Image
from paracount_kernels.columns import backend_of
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import semi_axes
from paracount_kernels.radial import Rings


@dataclass(frozen=True)
class Outlines:
    """Traced around the ellipses `centres` and `axes`. Each array has a row for each outline."""

    centres: Column
    axes: Column
    directions: Array
    samples: Column
    """The image, by ring and ray."""
    radii: Column
    """Where each ray crosses the outline, as a share of the ellipse's radius there."""
    falls: Column
    """How much the image falls there."""
    outside: Column | None
    """The share of each ring that lies beyond the image, if its shape was given."""

    def fit(self) -> tuple[Column, Column]:
        """The centres and axes of the ellipses with the outlines' moments."""
        moves, axes = backend_of(self.radii).fit_ellipses(self.radii, self.directions, self.axes)
        return self.centres + np.rint(moves * SUBPIXELS).astype(np.int64), axes


@dataclass(frozen=True, eq=False)
class OutlineTracer:
    """`rings` are evenly spaced from the centre, and `prior` says how likely the outline is to lie on each."""

    rings: Rings
    prior: Array

    def trace(
        self,
        backend: Backend,
        image: Image,
        step: int,
        centres: Column,
        axes: Column,
        shape: tuple[int, ...] | None = None,
    ) -> Outlines:
        """In an image that was shrunk by `step`. Given the full-size `shape`, outlines end at the image's edge."""
        samples = self.rings.sample(backend, image, step, centres, axes)
        outside = backend.blank_outside(samples, self.rings.pattern, centres, axes, shape) if shape else None
        edges, falls = backend.trace_edges(samples, self.prior)
        radii = (edges + 1) * np.float32(self.rings.radii[0])
        return Outlines(centres, axes, self.rings.directions, samples, radii, falls, outside)


@dataclass(frozen=True)
class EllipseLimits:
    """As shares of the usual radius: on the two radii of an ellipse, and on how far it lies from where it began."""

    longest: float
    shortest: float
    farthest_move: float

    def allow(self, axes: Column, moved_px: Column, radius_px: float) -> Column:
        long, short = semi_axes(axes)
        in_size = (long <= self.longest * radius_px) & (short >= self.shortest * radius_px)
        return in_size & (moved_px / radius_px <= self.farthest_move)


def distances_px(centres: Column, others: Column) -> Column:
    return np.sqrt(np.square(centres - others).sum(axis=1)) / SUBPIXELS


def diameters(axes: Column) -> Column:
    """In px, of the circles with the ellipses' areas."""
    return 2 * np.sqrt(np.multiply(*semi_axes(axes)))


def areas(axes: Array) -> Array:
    return np.asarray(np.pi / 4 * diameters(axes) ** 2)


def roundness(axes: Column) -> Column:
    """The short radius over the long one."""
    long, short = semi_axes(axes)
    return short / long


def near_edge(ellipses: Array, shape: tuple[int, ...], enlarged: float) -> Array:
    """Which rows of a table of ellipses would reach the image's edge if they were enlarged."""
    extent = enlarged * np.sqrt((ellipses["axes"] ** 2).sum(axis=2)) + 1
    centres = ellipses["centre"] / SUBPIXELS
    return np.asarray(((centres < extent) | (centres > np.array(shape) - 1 - extent)).any(axis=1))
