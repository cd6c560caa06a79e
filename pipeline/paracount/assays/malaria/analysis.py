"""The passes over a smear that both methods share: survey it, find cells and parasites by tile, settle the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from paracount.assays.malaria.calibration import LARGEST_CELL_PX, RedCellMeasures, measure_thumbnail, thumbnail_step
from paracount.assays.malaria.cells import CELL, CELL_REACH_UM, nearest_cells, select_cells
from paracount.assays.malaria.densities import GREEN, shrunk_colours
from paracount.assays.malaria.findings import CROP, GAMETOCYTE, PARASITE, Findings
from paracount.assays.malaria.gallery import chosen, gallery_crops
from paracount.assays.malaria.masks import HOLDING_LEVEL
from paracount.assays.malaria.quality import Quality, Tally, judge_quality, tally_quality
from paracount.assays.malaria.setup import Setup, scored_cells
from paracount.assays.malaria.stains import Scale, Stains
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_kernels.points import in_order
from paracount_kernels.radial import circles

# A camera's picture is surveyed by itself, since zoom and exposure change between pictures. A scan is not.
LARGEST_PICTURE_PX = 70_000_000
_MOST_ZOOM, _COARSEST_GRID_CELLS = 5, 16


class Method(Protocol):
    def reach_px(self, scale: Scale) -> float:
        """How much farther than for a red cell a pixel can matter to a parasite."""

    def alignment_px(self, scale: Scale) -> int: ...

    def find(self, images: list[Array], stains: Stains, scored_cells: Array, cells: Array) -> Array:
        """`PARASITE` rows in the window's frame, not yet given to cells."""


@dataclass(frozen=True)
class _TileFindings:
    cells: Array
    parasites: Array
    gallery: Array
    tally: Tally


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
        return thumbnail_step(self.shape) if self._is_picture else 1

    @property
    def passes(self) -> Sequence[Pass]:
        largest = Scale(self._largest_px)
        if not self._is_picture:
            return (Pass(self._look, self._settle, self._halo_px(largest) + 2 * self._grid_px(largest)),)
        # Each tile trims this to what the field's own scale needs.
        halo_px = self._halo_px(largest) + math.ceil(2 * _COARSEST_GRID_CELLS * largest.diameter_px)
        return Pass(self._thumbnail, self._survey), Pass(self._look, self._settle, halo_px)

    @property
    def _largest_px(self) -> float:
        usual = self.setup.calibration.red_cells
        return min(usual.diameter_px * (_MOST_ZOOM if self._is_picture else 1) if usual else math.inf, LARGEST_CELL_PX)

    def _halo_px(self, scale: Scale) -> int:
        return math.ceil(scale.reach_px + CELL_REACH_UM * scale.px_per_um + self.method.reach_px(scale))

    def _grid_px(self, scale: Scale) -> int:
        return math.lcm(scale.alignment_px, self.method.alignment_px(scale))

    def _thumbnail(self, images: list[Array], tile: Tile, known: None) -> tuple[Tile, list[Array]]:
        backend = self.setup.backend
        colours = shrunk_colours(backend, images, self.setup.calibration.gain, self.alignment_px)
        return tile, list(map(backend.download, colours))

    def _survey(self, parts: list[tuple[Tile, list[Array]]], known: None) -> RedCellMeasures | None:
        backend, step = self.setup.backend, self.alignment_px
        colours = np.empty((3, *(-(-side // step) for side in self.shape)), np.uint16)
        for tile, own in parts:
            top, left = (part.start // step for part in tile.core)
            colours[:, top : top + own[GREEN].shape[0], left : left + own[GREEN].shape[1]] = own
        found = measure_thumbnail(backend, list(map(backend.upload, colours)), step, self.setup.calibration.usual_px)
        return found if found and found.diameter_px <= self._largest_px else None

    def _field_survey(self, own: RedCellMeasures | None) -> RedCellMeasures | None:
        return own if self._is_picture else self.setup.calibration.red_cells

    def _look(self, images: list[Array], tile: Tile, known: RedCellMeasures | None) -> _TileFindings | None:
        if (red_cells := self._field_survey(known)) is None:
            return None
        setup, scale = self.setup, Scale(red_cells.diameter_px)
        tile, part = _trimmed(tile, self._halo_px(scale), self._grid_px(scale))
        if any(side.start >= side.stop for side in tile.core):
            return None
        images = [image[part] for image in images]
        stains = Stains.of(setup.backend, images, setup.calibration.gain, red_cells)
        if stains.is_bare:
            cells, parasites = np.zeros(0, CELL), np.zeros(0, PARASITE)
        else:
            scored = scored_cells(stains, setup.model)
            cells = select_cells(scored, scale, setup.parameters.red_cell_threshold)
            parasites = self.method.find(images, stains, scored, cells)
        cells, parasites = (table[tile.owns(table["centre"] + tile.origin)] for table in (cells, parasites))
        tally = tally_quality(stains, cells, tile)
        cells["centre"] += tile.origin
        parasites["centre"] += tile.origin
        gallery = gallery_crops(images, tile.origin, parasites, setup.calibration.gain, scale.diameter_px)
        return _TileFindings(cells, parasites[parasites["score"] > 0], gallery, tally)

    def _settle(self, reports: list[_TileFindings | None], known: RedCellMeasures | None) -> Findings:
        tiles, red_cells = [report for report in reports if report], self._field_survey(known)
        quality = Quality()
        if red_cells:
            cells, parasites, gallery = (
                in_order(np.concatenate([getattr(tile, name) for tile in tiles]))
                for name in ("cells", "parasites", "gallery")
            )
            quality = judge_quality(red_cells, [tile.tally for tile in tiles], cells, self.setup.parameters)
        if not red_cells or quality.not_a_smear:
            return Findings(np.zeros(0, CELL), np.zeros(0, PARASITE), np.zeros(0, CROP), quality)
        cells = _give_to_cells(parasites, cells, Scale(red_cells.diameter_px))
        return Findings(cells, parasites, gallery[chosen(gallery["centre"], gallery["score"])], quality)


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
    hostless = nearest_cells(parasites["centre"], cells, scale)[1] >= HOLDING_LEVEL
    unseen = np.zeros((hostless & (parasites["stage"] != GAMETOCYTE)).sum(), CELL)
    unseen["centre"] = parasites["centre"][hostless & (parasites["stage"] != GAMETOCYTE)]
    unseen["axes"] = circles(scale.diameter_px / 2)
    cells = in_order(np.concatenate([cells, unseen]))
    rows, levels = nearest_cells(parasites["centre"], cells, scale)
    parasites["red_cell"] = np.where(levels < HOLDING_LEVEL, rows + 1, 0)
    return cells
