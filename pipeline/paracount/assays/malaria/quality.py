"""Whether a field, or which regions of a large one, can be read. One that cannot would pass for a negative one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.malaria.calibration import SMALLEST_CELL_PX, RedCellMeasures
from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.regions import AREAS, MONOLAYER, REGION, RegionGrid
from paracount.assays.malaria.stains import Stains
from paracount.imaging.ellipses import areas
from paracount.tiling import Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import Rings, rim_frames, sample_pattern

FLAGS = ("blurred", "too_thick", "not_a_smear")
_DIRECTIONS = Rings((1.0,), 8).directions
_SPACING_UM = 0.3
_HALF_LINE = 6
_ACROSS_RIM = np.array([(SUBPIXELS * step, 0) for step in range(-_HALF_LINE, _HALF_LINE + 1)], np.int32)
# What has this share of a red cell's density counts as covered.
DENSE = 0.5
_FEWEST_CELLS, _LEAST_COLOUR = 3, 0.06
# Limits of `share_in_cells`: next to no cells, clumps that cannot be split, and cells in several layers.
_NO_CELLS, _CLUMPED, _LAYERED = 0.12, 0.5, 1.7
# Where hardly one cell is cleanly round, cells must explain this much.
_MOSTLY_CELLS = 0.7
# A region with less cover is the film's ragged tail, dirt on bare glass, or a thick film on the same slide.
_SPARSE_COVER = 0.08


@dataclass(frozen=True)
class QualityTally:
    """Of one tile's core: `AREAS` rows for its parts of regions, and a width for each of its cells."""

    areas: Array
    edge_widths_um: Array


@dataclass(frozen=True)
class Quality:
    red_cell_px: float = math.nan
    edge_width_um: float = math.nan
    cover: float = math.nan
    """The share of the lit area that is as dense as a red cell."""
    share_in_cells: float = math.nan
    """The area of the red cells that were found, over the area that is that dense."""
    blurred: bool = False
    too_thick: bool = False
    not_a_smear: bool = True


def tally_quality(stains: Stains, cells: Array, tile: Tile, grid: RegionGrid, blank: Array) -> QualityTally:
    """`cells` are those in the core, in the window's frame. Regions that are `blank` have no row."""
    coarse, densities = stains.coarse, stains.densities
    dense = coarse.green[tile.local_core(coarse.step)] > GLASS + round(DENSE * stains.cell_density)
    lit = densities.lit[tile.local_core(densities.lit_step)]
    parts = grid.areas(tile.core, lit, densities.lit_step, dense, coarse.step)
    return QualityTally(parts[~blank[parts["region"]]], _edge_widths_um(stains, cells))


def _edge_widths_um(stains: Stains, cells: Array) -> Array:
    """Per cell: the fall in density across its rim, over the steepest slope there."""
    fine = stains.fine
    rims, frames = rim_frames(cells, _DIRECTIONS, _SPACING_UM * stains.scale.px_per_um)
    lines = sample_pattern(stains.backend, fine.green, fine.step, rims, frames, _ACROSS_RIM).astype(np.int64)
    inside, outside = lines[:, :_HALF_LINE], lines[:, _HALF_LINE + 1 :]
    falls = (inside.max(axis=1) - outside.min(axis=1)).reshape(-1, len(_DIRECTIONS))
    steepest = (lines[:, :-2] - lines[:, 2:]).max(axis=1).reshape(-1, len(_DIRECTIONS))
    return np.asarray(2 * _SPACING_UM * falls.sum(axis=1) / np.maximum(steepest.sum(axis=1), UNIT // 100))


def judge_regions(
    red_cells: RedCellMeasures, grid: RegionGrid, tallies: list[QualityTally], cells: Array, parameters: Parameters
) -> tuple[Quality, Array]:
    """The quality of the monolayer, or of the whole field if it has none; and a `REGION` row for each region.

    `cells` are in the order of the tallies.
    """
    parts, sums = np.concatenate([tally.areas for tally in tallies]), np.zeros(len(grid), AREAS)
    for name in ("lit", "covered"):
        np.add.at(sums[name], parts["region"], parts[name])
    numbers, widths = grid.numbers(cells["centre"]), np.concatenate([tally.edge_widths_um for tally in tallies])

    def judged(regions: Array | slice, rows: Array | slice) -> Quality:
        lit, covered = (max(int(sums[name][regions].sum()), 1) for name in ("lit", "covered"))
        return _judge(red_cells, lit, covered, cells[rows], widths[rows], parameters)

    regions = np.zeros(len(grid), REGION)
    regions["centre"], regions["side_px"] = grid.centres, grid.side_px
    regions["red_cells"] = np.bincount(numbers, minlength=len(grid))
    by_region = np.split(np.argsort(numbers, kind="stable"), np.cumsum(regions["red_cells"])[:-1])
    for number, rows in enumerate(by_region):
        quality = judged(slice(number, number + 1), rows)
        if len(grid) == 1:
            return quality, regions[:0]
        regions["kind"][number] = _kind(quality, sums["covered"][number] / grid.side_px**2)
    monolayer = regions["kind"] == MONOLAYER
    if monolayer.any():
        return replace(
            judged(monolayer, monolayer[numbers]), blurred=False, too_thick=False, not_a_smear=False
        ), regions
    whole = judged(slice(None), slice(None))
    return replace(whole, too_thick=not (whole.blurred or whole.not_a_smear) or whole.too_thick), regions


def _kind(quality: Quality, dense_share: float) -> str:
    if math.isnan(quality.cover):
        return "bare" if dense_share < _SPARSE_COVER else "no cells"
    if quality.cover < _SPARSE_COVER:
        return "sparse"
    faults = {"no cells": quality.not_a_smear, "too thick": quality.too_thick, "blurred": quality.blurred}
    return next((kind for kind, holds in faults.items() if holds), MONOLAYER)


def _judge(
    red_cells: RedCellMeasures, lit: int, covered: int, cells: Array, edge_widths_um: Array, parameters: Parameters
) -> Quality:
    if len(cells) < _FEWEST_CELLS:
        return Quality()
    edge_um = round(float(np.median(edge_widths_um)), 2)
    cover, in_cells = min(covered / lit, 1), math.fsum(areas(cells["axes"])) / covered
    colourless = max(red_cells.colour) - min(red_cells.colour) < _LEAST_COLOUR * max(red_cells.colour)
    grains = red_cells.diameter_px <= SMALLEST_CELL_PX  # Noise has discs too, at the smallest size that is sought.
    not_a_smear = colourless or grains or in_cells < _NO_CELLS or (in_cells < _MOSTLY_CELLS and red_cells.support < 1)
    return Quality(
        red_cells.diameter_px,
        edge_um,
        round(cover, 3),
        round(in_cells, 3),
        blurred=edge_um > parameters.widest_edge_um,
        too_thick=not not_a_smear and (cover > parameters.most_cover or not _CLUMPED <= in_cells <= _LAYERED),
        not_a_smear=not_a_smear,
    )
