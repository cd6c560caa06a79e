"""Cell bodies, grown outwards from the nuclei along the cheapest paths."""

import math
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.nuclei import NucleusScale
from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.filters import closing, gaussian, gaussian_radius
from paracount_kernels.grids import containing_pixels, onto_grid, shrunk_shape
from paracount_kernels.outlines import paint_ellipses

# What a pixel costs to cross. Nests are cheap, so that a cell follows its parasites.
_NEST_COST, _CYTOPLASM_COST, _GLASS_COST, _SEAM_COST = 3, 8, 40, 24
# Lengths in nucleus diameters.
_STAINED_REACH, _UNSTAINED_REACH = 2.0, 1.4
_BACKGROUND_RADIUS, _SEAM_RADIUS, _SMOOTHING = 4.0, 0.4, 0.09
_NEST_RADIUS_UM = 2.2
# Cytoplasm is at least this share of the way from the background to the brightest stain nearby.
_CYTOPLASM_SHARE = 0.14


@dataclass(frozen=True)
class BodyScale:
    nuclei: NucleusScale
    pixel_um: float
    stained: bool

    @property
    def step(self) -> int:
        return self.nuclei.blob_step

    def pixels(self, diameters: float) -> float:
        return diameters * self.nuclei.diameter_px / self.step

    def radius(self, diameters: float) -> int:
        return max(1, round(self.pixels(diameters)))

    @property
    def nest_radius(self) -> int:
        return max(1, round(_NEST_RADIUS_UM / self.pixel_um / self.step))

    @property
    def budget(self) -> int:
        return round(2 * _CYTOPLASM_COST * self.pixels(_STAINED_REACH if self.stained else _UNSTAINED_REACH))

    @property
    def path_px(self) -> float:
        """The farthest that a body can lie from its nucleus's centre."""
        return self.step * (self.budget / (2 * _NEST_COST) + 1) + self.nuclei.longest_px

    @property
    def filter_reach_px(self) -> int:
        background = self.radius(_BACKGROUND_RADIUS) + self.radius(1) if self.stained else 0
        return self.step * (background + gaussian_radius(self.pixels(_SMOOTHING)) + 2 * self.radius(_SEAM_RADIUS) + self.nest_radius + 1)


def grow_bodies(dna: Channel, cytoplasm: Channel | None, nuclei: Array, parasites: Array, scale: BodyScale) -> Array:
    """Labels on the body grid: 1 for the first nucleus's cell, and so on."""
    backend, shape = dna.backend, shrunk_shape(dna.image.shape, scale.step)
    seeds = np.zeros(shape, np.int32)
    paint_ellipses(seeds, onto_grid(nuclei["centre"], scale.step), nuclei["axes"] / scale.step)
    marks = np.zeros(shape, np.uint16)
    marks[tuple(containing_pixels(parasites["centre"], scale.step).T)] = 1
    in_nest = backend.extreme(backend.upload(marks), scale.nest_radius, largest=True) > 0
    xp = backend.xp
    if cytoplasm is None:
        cost = xp.where(in_nest, np.uint8(_NEST_COST), np.uint8(_CYTOPLASM_COST))
    else:
        cost = _stained_cost(backend, cytoplasm, in_nest, scale)
    return backend.download(backend.propagate(backend.upload(seeds), cost, scale.budget))


def _stained_cost(backend: Backend, cytoplasm: Channel, in_nest: Image, scale: BodyScale) -> Image:
    xp = backend.xp
    smooth = gaussian(backend, cytoplasm.shrunk(scale.step), max(0.6, scale.pixels(_SMOOTHING)))
    level = smooth - backend.extreme(smooth, scale.radius(_BACKGROUND_RADIUS), largest=False)
    on_glass = level <= backend.extreme(level, scale.radius(1), largest=True) // np.uint16(round(1 / _CYTOPLASM_SHARE))
    dip = (closing(backend, level, scale.radius(_SEAM_RADIUS)) - level).astype(np.float32)
    seam = (dip * _SEAM_COST / (dip + level + 1)).astype(np.uint8)
    return xp.where(on_glass, np.uint8(_GLASS_COST), xp.where(in_nest, np.uint8(_NEST_COST), np.uint8(_CYTOPLASM_COST)) + seam)
