"""The passes that both methods share: measure the red cells, find cells and parasites, join the tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from paracount.assays.malaria.calibration import LARGEST_CELL_PX, RedCellMeasures, measure_thumbnail, thumbnail_step
from paracount.assays.malaria.candidates import CANDIDATE
from paracount.assays.malaria.cells import CELL, CELL_REACH_UM, nearest_cells, select_cells
from paracount.assays.malaria.densities import GREEN, shrunk_colours
from paracount.assays.malaria.findings import CROP, GAMETOCYTE, PARASITE, Findings
from paracount.assays.malaria.gallery import chosen, gallery_crops
from paracount.assays.malaria.masks import HOLDING_LEVEL
from paracount.assays.malaria.quality import Quality, QualityTally, judge_quality, tally_quality
from paracount.assays.malaria.setup import Setup, scored_cells
from paracount.assays.malaria.stains import Scale, Stains
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
from paracount.tiling import Pass, Tile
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

    def detect(self, images: list[Array], stains: Stains, scored_cells: Array, cells: Array) -> Any:
        """The parasite candidates, not yet scored."""

    def score(self, candidates: Any, stains: Stains, cells: Array) -> tuple[Array, Candidates]:
        """`PARASITE` rows, not yet given to cells, and the candidates to keep. Both are in the window's frame."""


@dataclass(frozen=True)
class _Thumbnail:
    """The red, green and blue of one tile's core."""

    tile: Tile
    colours: list[Array]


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
        return thumbnail_step(self.shape) if self._is_picture else 1

    @property
    def passes(self) -> Sequence[Pass]:
        largest = Scale(self._largest_px)
        if not self._is_picture:
            return (Pass(self.detect, self.resolve, self._halo_px(largest) + 2 * self._grid_px(largest), self.score),)
        # Each tile trims this to what the field's scale needs.
        halo_px = self._halo_px(largest) + math.ceil(2 * _COARSEST_GRID_CELLS * largest.diameter_px)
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

    def _grid_px(self, scale: Scale) -> int:
        return math.lcm(scale.alignment_px, self.method.alignment_px(scale))

    def _thumbnail(self, images: list[Array], tile: Tile, prior: None) -> _Thumbnail:
        backend = self.setup.backend
        colours = shrunk_colours(backend, images, self.setup.calibration.gain, self.alignment_px)
        return _Thumbnail(tile, list(map(backend.download, colours)))

    def _measure_red_cells(self, parts: list[_Thumbnail], prior: None) -> RedCellMeasures | None:
        backend, step = self.setup.backend, self.alignment_px
        colours = np.empty((3, *(-(-side // step) for side in self.shape)), np.uint16)
        for part in parts:
            (top, left), (height, width) = (side.start // step for side in part.tile.core), part.colours[GREEN].shape
            colours[:, top : top + height, left : left + width] = part.colours
        found = measure_thumbnail(backend, list(map(backend.upload, colours)), step, self.setup.calibration.usual_px)
        return found if found and found.diameter_px <= self._largest_px else None

    def _red_cells(self, measured: RedCellMeasures | None) -> RedCellMeasures | None:
        return measured if self._is_picture else self.setup.calibration.red_cells

    def detect(self, images: list[Array], tile: Tile, measured: RedCellMeasures | None) -> Detected | None:
        if (red_cells := self._red_cells(measured)) is None:
            return None
        setup, scale = self.setup, Scale(red_cells.diameter_px)
        tile, part = _trimmed(tile, self._halo_px(scale), self._grid_px(scale))
        if any(side.start >= side.stop for side in tile.core):
            return None
        images = [image[part] for image in images]
        stains = Stains.of(setup.backend, images, setup.calibration.gain, red_cells)
        if stains.is_bare:
            return Detected(tile, images, stains, np.zeros(0, CELL), None)
        scored = scored_cells(stains, setup.model)
        cells = select_cells(scored, scale, setup.parameters.red_cell_threshold)
        return Detected(tile, images, stains, cells, self.method.detect(images, stains, scored, cells))

    def score(self, detected: Detected | None, tile: Tile, measured: RedCellMeasures | None) -> TileFindings | None:
        if detected is None:
            return None
        tile, stains, cells = detected.tile, detected.stains, detected.cells
        if detected.candidates is None:
            parasites, candidates = np.zeros(0, PARASITE), Candidates.empty(CANDIDATE)
        else:
            parasites, candidates = self.method.score(detected.candidates, stains, cells)
        parasites, gain = rows_in_core(parasites, tile), self.setup.calibration.gain
        return TileFindings(
            cells=rows_in_core(cells, tile),
            parasites=parasites[parasites["score"] > 0],
            gallery=gallery_crops(detected.images, tile.origin, parasites, gain, stains.scale.diameter_px),
            candidates=candidates.in_core(tile),
            quality=tally_quality(stains, cells[tile.owns(cells["centre"] + tile.origin)], tile),
        )

    def resolve(self, reports: list[TileFindings | None], measured: RedCellMeasures | None) -> Findings:
        if (red_cells := self._red_cells(measured)) is None:
            return _nothing_found(Quality())
        tiles = [report for report in reports if report]
        cells = in_order(np.concatenate([tile.cells for tile in tiles]))
        quality = judge_quality(red_cells, [tile.quality for tile in tiles], cells, self.setup.parameters)
        if quality.not_a_smear:
            return _nothing_found(quality)
        parasites = in_order(np.concatenate([tile.parasites for tile in tiles]))
        cells = _give_to_cells(parasites, cells, Scale(red_cells.diameter_px))
        gallery = in_order(np.concatenate([tile.gallery for tile in tiles]))
        gallery = gallery[chosen(gallery["centre"], gallery["score"])]
        return Findings(cells, parasites, gallery, quality, Candidates.joined([tile.candidates for tile in tiles]))


def _nothing_found(quality: Quality) -> Findings:
    return Findings(np.zeros(0, CELL), np.zeros(0, PARASITE), np.zeros(0, CROP), quality, Candidates.empty(CANDIDATE))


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
