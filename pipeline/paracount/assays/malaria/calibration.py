"""The size and colour of a picture's red cells, from a thumbnail. Everything else is measured against them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.densities import GLASS, GREEN, UNIT, Densities, darkness
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.published.levels import Levels
from paracount.assays.malaria.rims import RIM_TRACER
from paracount.assays.malaria.thick_films import is_thick_film
from paracount.imaging.ellipses import diameters
from paracount.tiling import middle
from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.discs import find_discs
from paracount_kernels.filters import gaussian
from paracount_kernels.grids import block_centres
from paracount_kernels.radial import Rings, circles

_THUMBNAIL_PX = 800
# The smallest cells that can be read, and the fewest pixels of a thumbnail that a cell needs.
_READABLE_CELL_PX, _CELL_IN_THUMBNAIL_PX = 30, 10
# One octave of radii, which is tried on each level of a pyramid.
_RADII = (4.5, 5.35, 6.36, 7.57)
SMALLEST_CELL_PX, LARGEST_CELL_PX = 16.0, 320.0
_LARGEST_GRANULE_PX = 22
_ROUND_ENOUGH, _MOST_MEASURED, _AMPLE_SUPPORT = 0.5, 120, 8
_INSIDE = Rings((0.55, 0.7), 8)
_FAINTEST_CELL = 0.02 * UNIT


@dataclass(frozen=True)
class RedCellMeasures:
    diameter_px: float
    support: float
    """About how many clean, round cells of that size were seen."""
    white: int
    """The darkness of the brightest glass."""
    colour: tuple[float, float, float]
    """A red cell's density in red, green and blue."""
    levels: Levels
    exposure: Exposure
    thick_film: bool

    @property
    def is_of_red_cells(self) -> bool:
        """A white cell's granules are discs too, and are many."""
        return not self.thick_film and self.diameter_px > _LARGEST_GRANULE_PX


@dataclass(frozen=True)
class _Discs:
    """The discs of one diameter in a thumbnail. `shares` say how complete their rims are."""

    diameter_px: float
    centres: Array
    shares: Array


def thumbnail_step(shape: Sequence[int], usual_px: float | None = None) -> int:
    """Small enough that the slide's usual cells can still be seen."""
    step = math.ceil(math.sqrt(shape[0] * shape[1]) / _THUMBNAIL_PX)
    return min(step, int(max(usual_px, _READABLE_CELL_PX) / _CELL_IN_THUMBNAIL_PX)) if usual_px else step


def measure_thumbnail(
    backend: Backend, colours: Sequence[Image], step: int, exposure: Exposure, usual_px: float | None = None
) -> RedCellMeasures | None:
    """Of a thumbnail that was shrunk by `step` under `exposure`. None if it shows no cells.

    The usual size on the slide stands unless this picture has good evidence for another.
    """
    exposure, colours = exposure.refined(backend, colours)
    white, contrast = _light_and_contrast(backend, colours)
    by_size = _discs_by_size(backend, darkness(backend, colours[GREEN]), step, contrast, usual_px)
    if not by_size:
        return None
    best = max(
        by_size, key=lambda discs: _cover(discs.shares, discs.diameter_px) * _preference(discs.diameter_px, usual_px)
    )
    # Area favours pairs of cells, so the next size down wins if it has more discs.
    near = [discs for discs in by_size if 0.8 < discs.diameter_px / best.diameter_px <= 1]
    best = max(near, key=lambda discs: _support(discs.shares))
    diameter, centres, shares = best.diameter_px, best.centres, best.shares
    round_ones = np.argsort(-shares, kind="stable")[: max((shares > 0.7).sum(), 5)]
    # Not only the roundest, which among thousands of cells can all be white cells or parasites.
    centres = centres[round_ones[:: math.ceil(len(round_ones) / _MOST_MEASURED)]]

    coarser = max(1, int(diameter / step / 20))
    shrunk = [backend.shrink(colour, coarser) for colour in colours]
    densities = Densities.of(backend, shrunk, step * coarser, diameter, white)
    axes = circles(np.full(len(centres), diameter / 2))
    for _ in range(2):
        centres, axes = RIM_TRACER.trace(backend, densities.colours[GREEN], densities.step, centres, axes).fit()
    insides = (_INSIDE.sample(backend, image, densities.step, centres, axes) for image in densities.colours)
    red, green, blue = (float(np.median(inside.mean(axis=(1, 2)))) - GLASS for inside in insides)
    if green < _FAINTEST_CELL:
        return None
    measured = float(np.clip(np.median(diameters(axes)), SMALLEST_CELL_PX, LARGEST_CELL_PX))
    colour = red / UNIT, green / UNIT, blue / UNIT
    levels, thick_film = Levels.of(backend, shrunk), is_thick_film(densities, measured, colour)
    return RedCellMeasures(round(measured, 1), round(_support(shares), 2), white, colour, levels, exposure, thick_film)


def measure_red_cells(
    backend: Backend, images: Sequence[Array], gain: float, usual_px: float | None = None
) -> RedCellMeasures | None:
    """`gain` is the slide's."""
    shape, exposure = images[GREEN].shape, Exposure.of_type(images, gain)
    step = thumbnail_step(shape, usual_px)
    return measure_thumbnail(backend, exposure.shrunk(backend, images, step), step, exposure, usual_px)


def seek_red_cells(
    backend: Backend, images: Sequence[Array], gain: float, expected_px: float | None
) -> RedCellMeasures | None:
    """Of an unknown size. Small cells vanish from a large picture's thumbnail, so its middle is tried too."""
    found, shape = measure_red_cells(backend, images, gain, expected_px), images[GREEN].shape
    step, finest = thumbnail_step(shape, expected_px), thumbnail_step(shape, _READABLE_CELL_PX)
    if step <= finest:
        return found
    part = [np.ascontiguousarray(image[middle(shape, finest * _THUMBNAIL_PX)]) for image in images]
    close = measure_red_cells(backend, part, gain)
    if not close or close.support < _AMPLE_SUPPORT or close.diameter_px >= _CELL_IN_THUMBNAIL_PX * step:
        return found
    if (
        found
        and found.support * found.diameter_px**2 / math.prod(shape)
        > close.support * close.diameter_px**2 / part[0].size
    ):
        return found
    return measure_red_cells(backend, images, gain, close.diameter_px)


def typical(measures: Sequence[RedCellMeasures]) -> RedCellMeasures | None:
    """The one with the median size, where each counts by its support. A slide may hold a thick film beside the thin."""
    thin = [one for one in measures if one.is_of_red_cells]
    mostly_thin = sum(one.support for one in thin) >= _AMPLE_SUPPORT or 2 * len(thin) > len(measures)
    ranked = sorted(
        thin if mostly_thin else [one for one in measures if one.thick_film] or measures,
        key=lambda one: one.diameter_px,
    )
    totals = np.cumsum([one.support for one in ranked])
    return ranked[int(np.searchsorted(totals, totals[-1] / 2))] if ranked else None


def _light_and_contrast(backend: Backend, colours: Sequence[Image]) -> tuple[int, float]:
    coarse = [darkness(backend, backend.shrink(colour, 4)) for colour in colours]
    least = np.min([backend.download(image) for image in coarse], axis=0)
    white = int(np.percentile(least, 2, method="lower"))
    highest, lowest = (backend.extreme(coarse[GREEN], 2, largest=side) for side in (True, False))
    lit = backend.download(backend.extreme(backend.upload(least), 3, largest=True)) <= white + 1.5 * UNIT
    ranges = backend.download(highest - lowest)[lit]
    # In a sparse smear most neighbourhoods are bare glass.
    ranges = ranges[ranges > 3 * _FAINTEST_CELL]
    return white, float(np.median(ranges)) if len(ranges) else 3 * _FAINTEST_CELL


def _discs_by_size(backend: Backend, green: Image, step: int, contrast: float, usual_px: float | None) -> list[_Discs]:
    """For each diameter at which there are any, the smallest first."""
    levels = []
    while min(green.shape) >= 3 * _RADII[0] and 2 * _RADII[0] * step <= LARGEST_CELL_PX:
        levels.append((green, step))
        green, step = backend.shrink(green, 2), 2 * step
    by_size, smallest_px = [], SMALLEST_CELL_PX
    for green, step in reversed(levels):
        # Finer levels cost the most. They are skipped where they could only show cells too small to read,
        # or far smaller than the many that were found at the usual size.
        radii = [radius for radius in _RADII if smallest_px <= 2.2 * radius * step <= 1.2 * LARGEST_CELL_PX]
        smooth = backend.mix([gaussian(backend, green, 0.6)], [64], 0) if radii else None
        for radius in reversed(radii):
            discs = find_discs(backend, smooth, [radius], contrast / 10, _ROUND_ENOUGH)
            shares = discs["share"]
            if len(discs):
                by_size.append(_Discs(2 * radius * step, block_centres(discs["pixel"], step), shares))
            if usual_px and _preference(2 * radius * step, usual_px) > 1 and _support(shares) >= _AMPLE_SUPPORT:
                smallest_px = max(0.66 * usual_px, SMALLEST_CELL_PX)
    return by_size[::-1]


def _support(shares: Array) -> float:
    return float((((shares - _ROUND_ENOUGH) / (1 - _ROUND_ENOUGH)) ** 4).sum())


def _cover(shares: Array, diameter: float) -> float:
    """The area of round discs, so that specks do not outvote cells. The best two may be leukocytes or clumps."""
    ranked = np.sort(shares)
    return (_support(ranked[:-2]) + 0.05 * _support(ranked[-2:])) * diameter**2


def _preference(diameter: float, usual_px: float | None) -> float:
    return 6.0 if usual_px and 0.78 < diameter / usual_px < 1.28 else 1.0
