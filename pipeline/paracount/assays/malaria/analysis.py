"""The passes that both methods share: measure the red cells, find cells and parasites, join the tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from paracount.assays.malaria.calibration import LARGEST_CELL_PX, RedCellMeasures, measure_thumbnail, thumbnail_step
from paracount.assays.malaria.candidates import CANDIDATE
from paracount.assays.malaria.cells import CELL, CELL_REACH_UM, nearest_cells, select_cells
from paracount.assays.malaria.densities import GREEN
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.findings import CROP, GAMETOCYTE, PARASITE, Findings
from paracount.assays.malaria.gallery import chosen, gallery_crops
from paracount.assays.malaria.masks import HOLDING_LEVEL
from paracount.assays.malaria.quality import Quality, QualityTally, judge_regions, tally_quality
from paracount.assays.malaria.regions import MONOLAYER, REGION, RegionGrid
from paracount.assays.malaria.setup import Setup, scored_cells
from paracount.assays.malaria.stains import Scale, Stains
from paracount.assays.malaria.thick_films import THICK_FILM
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
from paracount.tiling import Pass, Tile, WrongImageError
from paracount_kernels.backend import Array
from paracount_kernels.points import in_order
from paracount_kernels.radial import circles

# A camera's picture is calibrated by itself, since zoom and exposure change between pictures. A scan is not.
LARGEST_PICTURE_PX = 70_000_000
_MOST_ZOOM, _COARSEST_GRID_CELLS = 5, 16


class Method(Protocol):
    def reach_px(self, scale: Scale) -> float:
        """How much farther than for a red cell a pixel can matter to a parasite."""

    def alignment_px(self, scale: Scale) -> int: ...

    def gain_among(self, parasites: int, cells: int) -> float:
        """What every score gains in a field where so many parasites were accepted without it."""

    def detect(self, images: list[Array], stains: Stains, scored_cells: Array, cells: Array, tile: Tile) -> Any:
        """The parasite candidates, not yet scored."""

    def score(self, candidates: Any, stains: Stains, cells: Array) -> tuple[Array, Candidates]:
        """`PARASITE` rows, not yet given to cells, and the candidates to keep. Both are in the window's frame."""


@dataclass(frozen=True)
class _Thumbnail:
    """The red, green and blue of one tile's core."""

    tile: Tile
    colours: list[Array]
    exposure: Exposure


@dataclass(frozen=True)
class Detected:
    """`tile` is trimmed to what the field's scale needs. On bare glass, `candidates` is None."""

    tile: Tile
    images: list[Array]
    stains: Stains
    cells: Array
    candidates: Any


@dataclass(frozen=True)
class TileFindings:
    cells: Array
    parasites: Array
    gallery: Array
    candidates: Candidates
    quality: QualityTally


@dataclass(frozen=True)
class SmearAnalysis:
    setup: Setup
    method: Method
    shape: tuple[int, int]

    @property
    def _is_picture(self) -> bool:
        return math.prod(self.shape) <= LARGEST_PICTURE_PX

    @property
    def alignment_px(self) -> int:
        return thumbnail_step(self.shape, self.setup.calibration.usual_px) if self._is_picture else 1

    @property
    def passes(self) -> Sequence[Pass]:
        largest = Scale(self._largest_px)
        if not self._is_picture:
            return (Pass(self.detect, self.resolve, self._read_px(largest) + 3 * self._grid_px(largest), self.score),)
        # Each tile trims this to what the field's scale needs.
        halo_px = self._read_px(largest) + math.ceil(3 * _COARSEST_GRID_CELLS * largest.diameter_px)
        return (
            Pass(self._thumbnail, self._measure_red_cells, calibrates=True),
            Pass(self.detect, self.resolve, halo_px, self.score),
        )

    @property
    def _largest_px(self) -> float:
        usual = self.setup.calibration.red_cells
        return min(usual.diameter_px * (_MOST_ZOOM if self._is_picture else 1) if usual else math.inf, LARGEST_CELL_PX)

    def _halo_px(self, scale: Scale) -> int:
        return math.ceil(scale.reach_px + CELL_REACH_UM * scale.px_per_um + self.method.reach_px(scale))

    def _read_px(self, scale: Scale) -> int:
        return self._halo_px(scale) + scale.glass_reach_px

    def _grid_px(self, scale: Scale) -> int:
        return math.lcm(scale.alignment_px, self.method.alignment_px(scale))

    def _thumbnail(self, images: list[Array], tile: Tile, prior: None) -> _Thumbnail:
        exposure = Exposure.of_type(images, self.setup.calibration.gain)
        return _Thumbnail(tile, exposure.shrunk(self.setup.backend.host, images, self.alignment_px), exposure)

    def _measure_red_cells(self, parts: list[_Thumbnail], prior: None) -> RedCellMeasures | None:
        backend, step = self.setup.backend.host, self.alignment_px
        colours = np.empty((3, *(-(-side // step) for side in self.shape)), np.uint16)
        for part in parts:
            (top, left), (height, width) = (side.start // step for side in part.tile.core), part.colours[GREEN].shape
            colours[:, top : top + height, left : left + width] = part.colours
        found = measure_thumbnail(backend, list(colours), step, parts[0].exposure, self.setup.calibration.usual_px)
        return found if found and found.diameter_px <= self._largest_px else None

    def _red_cells(self, measured: RedCellMeasures | None) -> RedCellMeasures | None:
        return measured if self._is_picture else self.setup.calibration.red_cells

    def detect(self, images: list[Array], tile: Tile, measured: RedCellMeasures | None) -> Detected | None:
        if (red_cells := self._red_cells(measured)) is None or red_cells.thick_film:
            return None
        setup, scale = self.setup, Scale(red_cells.diameter_px)
        grid_px = self._grid_px(scale)
        tile, read = _trimmed(tile, self._read_px(scale) + grid_px, grid_px)
        if any(side.start >= side.stop for side in tile.core):
            return None
        tile, part = _trimmed(tile, self._halo_px(scale), grid_px)
        stains = Stains.of(setup.backend, [image[read] for image in images], red_cells, part)
        images = [image[read][part] for image in images]
        if stains.is_bare:
            return Detected(tile, images, stains, np.zeros(0, CELL), None)
        scored = scored_cells(stains, setup.model)
        cells = select_cells(scored, scale, setup.parameters.red_cell_threshold)
        return Detected(tile, images, stains, cells, self.method.detect(images, stains, scored, cells, tile))

    def score(self, detected: Detected | None, tile: Tile, measured: RedCellMeasures | None) -> TileFindings | None:
        if detected is None:
            return None
        tile, stains, cells = detected.tile, detected.stains, detected.cells
        if detected.candidates is None:
            parasites, candidates = np.zeros(0, PARASITE), Candidates.empty(CANDIDATE)
        else:
            parasites, candidates = self.method.score(detected.candidates, stains, cells)
        parasites, exposure = rows_in_core(parasites, tile), stains.red_cells.exposure
        # Which regions will be counted is not known yet, so each brings its own sample.
        regions = RegionGrid.of(self.shape, stains.scale).numbers(parasites["centre"])
        parts = (parasites[regions == region] for region in np.unique(regions))
        shown = np.concatenate([parasites[:0], *(part[chosen(part)] for part in parts)])
        return TileFindings(
            cells=rows_in_core(cells, tile),
            parasites=parasites,
            gallery=gallery_crops(detected.images, tile.origin, shown, exposure, stains.scale.diameter_px),
            candidates=candidates.in_core(tile),
            quality=tally_quality(stains, cells[tile.owns(cells["centre"] + tile.origin)], tile),
        )

    def resolve(self, reports: list[TileFindings | None], measured: RedCellMeasures | None) -> Findings:
        if (red_cells := self._red_cells(measured)) is None:
            return _nothing_found(Quality(), None)
        if red_cells.thick_film:
            raise WrongImageError(THICK_FILM)
        tiles, scale = [report for report in reports if report], Scale(red_cells.diameter_px)
        grid, cells = RegionGrid.of(self.shape, scale), np.concatenate([tile.cells for tile in tiles])
        quality, regions = judge_regions(
            red_cells, grid, [tile.quality for tile in tiles], cells, self.setup.parameters
        )
        if quality.not_a_smear:
            return replace(_nothing_found(quality, red_cells.exposure), regions=regions)
        monolayer = regions["kind"] == MONOLAYER

        def counted(table: Array) -> Array:
            return monolayer[grid.numbers(table["centre"])] if monolayer.any() else np.ones(len(table), bool)

        parasites, gallery = (
            np.concatenate([getattr(tile, name) for tile in tiles]) for name in ("parasites", "gallery")
        )
        cells, gallery = in_order(cells[counted(cells)]), in_order(gallery[counted(gallery)])
        gallery, candidates = gallery[chosen(gallery)], Candidates.joined([tile.candidates for tile in tiles])
        gain = self.method.gain_among(int((counted(parasites) & (parasites["score"] > 0)).sum()), len(cells))
        for table in (parasites, gallery, candidates.table):
            table["score"] += gain
        parasites = parasites[parasites["score"] > 0]
        regions["parasites"] = np.bincount(grid.numbers(parasites["centre"]), minlength=len(grid))[: len(regions)]
        parasites, candidates = in_order(parasites[counted(parasites)]), candidates[counted(candidates.table)]
        cells = _give_to_cells(parasites, cells, scale)
        return Findings(cells, parasites, gallery, quality, candidates, regions, red_cells.exposure)


def _nothing_found(quality: Quality, exposure: Exposure | None) -> Findings:
    cells, parasites, gallery, regions = (np.zeros(0, columns) for columns in (CELL, PARASITE, CROP, REGION))
    return Findings(cells, parasites, gallery, quality, Candidates.empty(CANDIDATE), regions, exposure)


def _trimmed(tile: Tile, halo_px: int, grid_px: int) -> tuple[Tile, tuple[slice, slice]]:
    """The tile with its core moved up to the grid and its window cut to the halo, and that part of the old window."""

    def on_grid(position: int, side: int) -> int:
        return side if position == side else position // grid_px * grid_px

    cores, windows, parts = [], [], []
    for core, window, side in zip(tile.core, tile.window, tile.field_shape, strict=True):
        start, stop = on_grid(core.start, side), on_grid(core.stop, side)
        first, last = on_grid(max(start - halo_px, 0), side), min(stop + halo_px, side)
        cores.append(slice(start, stop))
        windows.append(slice(first, last))
        parts.append(slice(first - window.start, last - window.start))
    return Tile((cores[0], cores[1]), (windows[0], windows[1]), tile.field_shape), (parts[0], parts[1])


def _give_to_cells(parasites: Array, cells: Array, scale: Scale) -> Array:
    """Fill in each parasite's red cell, and return the cells.

    An asexual parasite in no cell that was found shows that there is one, so it is added.
    """
    _, levels = nearest_cells(parasites["centre"], cells, scale)
    hostless = (levels >= HOLDING_LEVEL) & (parasites["stage"] != GAMETOCYTE)
    unseen = np.zeros(hostless.sum(), CELL)
    unseen["centre"] = parasites["centre"][hostless]
    unseen["axes"] = circles(scale.diameter_px / 2)
    cells = in_order(np.concatenate([cells, unseen]))
    rows, levels = nearest_cells(parasites["centre"], cells, scale)
    parasites["red_cell"] = np.where(levels < HOLDING_LEVEL, rows + 1, 0)
    return cells
