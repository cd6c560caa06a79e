"""The first pass over a smear: the red cells of a camera's picture are measured, and the glass of a scan is found."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from paracount.assays.malaria.calibration import RedCellMeasures, measure_thumbnail
from paracount.assays.malaria.densities import GREEN, UNIT, darkness
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.quality import DENSE
from paracount.assays.malaria.regions import RegionGrid
from paracount.assays.malaria.setup import Setup
from paracount.assays.malaria.stains import Scale
from paracount.imaging.tiles import stitched
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array


@dataclass(frozen=True)
class Survey:
    """`blank` says which regions show only glass, and is never true in a picture."""

    red_cells: RedCellMeasures
    grid: RegionGrid
    blank: Array

    @classmethod
    def of(cls, red_cells: RedCellMeasures, shape: tuple[int, int]) -> "Survey":
        grid = RegionGrid.of(shape, Scale(red_cells.diameter_px))
        return cls(red_cells, grid, np.zeros(len(grid), bool))

    def counts(self, table: Array, tile: Tile) -> Array:
        """Which rows, in the window's frame, lie in the tile's core and not on glass."""
        return np.asarray(tile.in_core(table) & ~self.blank[self.grid.numbers(table["centre"] + tile.origin)])


@dataclass(frozen=True)
class _Thumbnail:
    """The red, green and blue of one tile's core."""

    tile: Tile
    colours: list[Array]
    exposure: Exposure


def picture_pass(setup: Setup, step: int, largest_px: float) -> Pass:
    """It gives a `Survey`, or None if it sees no red cells of up to that size."""
    return Pass(partial(_thumbnail, setup, step), partial(_measure_red_cells, setup, step, largest_px), calibrates=True)


def _thumbnail(setup: Setup, step: int, images: list[Array], tile: Tile, prior: None) -> _Thumbnail:
    exposure = Exposure.of_type(images, setup.calibration.gain)
    return _Thumbnail(tile, exposure.shrunk(setup.backend.host, images, step), exposure)


def _measure_red_cells(
    setup: Setup, step: int, largest_px: float, parts: list[_Thumbnail], prior: None
) -> Survey | None:
    tiles = [part.tile for part in parts]
    colours = [stitched(pieces, tiles) for pieces in zip(*(part.colours for part in parts), strict=True)]
    found = measure_thumbnail(setup.backend.host, colours, step, parts[0].exposure, setup.calibration.usual_px)
    return Survey.of(found, tiles[0].field_shape) if found and found.diameter_px <= largest_px else None


def scan_pass(setup: Setup, scale: Scale) -> Pass:
    """Likewise, but the red cells are those that calibrated the slide."""
    step = 2 * scale.glass_step
    return Pass(partial(_samples, step), partial(_find_glass, setup, step), calibrates=True)


def _samples(step: int, images: list[Array], tile: Tile, prior: None) -> tuple[Tile, Array]:
    return tile, images[GREEN][tuple(slice(-part.start % step, None, step) for part in tile.core)].copy()


def _find_glass(setup: Setup, step: int, reports: list[tuple[Tile, Array]], prior: None) -> Survey | None:
    if (red_cells := setup.calibration.red_cells) is None:
        return None
    (tiles, parts), backend = zip(*reports, strict=True), setup.backend.host
    survey = Survey.of(red_cells, tiles[0].field_shape)
    if len(survey.grid) == 1:  # It is judged whole.
        return survey
    samples = darkness(backend, *red_cells.exposure.shrunk(backend, [stitched(parts, tiles)], 1))
    return replace(survey, blank=survey.grid.blank(samples, step, DENSE * UNIT * red_cells.colour[GREEN]))
