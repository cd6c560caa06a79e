"""What both methods share: find the cells and parasites of each tile, and join the tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from paracount.assays.malaria.calibration import LARGEST_CELL_PX, thumbnail_step
from paracount.assays.malaria.candidates import CANDIDATE
from paracount.assays.malaria.cells import CELL, CELL_REACH_UM, nearest_cells, select_cells
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.findings import CROP, GAMETOCYTE, PARASITE, RING, Findings
from paracount.assays.malaria.gallery import chosen, gallery_crops
from paracount.assays.malaria.masks import HOLDING_LEVEL
from paracount.assays.malaria.quality import Quality, QualityTally, judge_regions, tally_quality
from paracount.assays.malaria.regions import MONOLAYER, REGION
from paracount.assays.malaria.setup import Setup, scored_cells
from paracount.assays.malaria.stains import Scale, Stains
from paracount.assays.malaria.survey import Survey, picture_pass, scan_pass
from paracount.assays.malaria.thick_films import THICK_FILM
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
from paracount.tiling import Pass, Tile, WrongImageError
from paracount_kernels.backend import Array, Table
from paracount_kernels.points import in_order
from paracount_kernels.radial import circles

# A camera's picture is calibrated by itself, since zoom and exposure change between pictures. A scan is not.
LARGEST_PICTURE_PX = 70_000_000
_MOST_ZOOM, _COARSEST_GRID_CELLS = 5, 16
# A ring can stand out from its cell's rim. A grown parasite that does so lies beside that cell, and hides its own.
_MATURE_HOLDING_LEVEL = 1.1


class Method(Protocol):
    def reach_px(self, scale: Scale) -> float:
        """How much farther than for a red cell a pixel can matter to a parasite."""

    def alignment_px(self, scale: Scale) -> int: ...

    def gain_among(self, parasites: int, cells: int) -> float:
        """What every score gains in a field where so many parasites were accepted without it."""

    def detect(self, images: list[Array], stains: Stains, scored_cells: Table, cells: Table, tile: Tile) -> Any:
        """The parasite candidates, not yet scored."""

    def score(self, candidates: Any, stains: Stains, cells: Array) -> tuple[Array, Candidates]:
        """`PARASITE` rows, not yet given to cells, and the candidates to keep. Both are in the window's frame."""


@dataclass(frozen=True)
class Detected:
    """`tile` is trimmed to what the field's scale needs."""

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
        if self._is_picture:
            first = picture_pass(self.setup, self.alignment_px, self._largest_px)
            grid_px = math.ceil(_COARSEST_GRID_CELLS * largest.diameter_px)
        else:
            first, grid_px = scan_pass(self.setup, largest), self._grid_px(largest)
        # Each tile trims this to what the field's scale needs.
        halo_px = self._read_px(largest) + 3 * grid_px
        return first, Pass(self.detect, self.resolve, halo_px, self.score, needs_pixels=self._holds_anything)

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

    def _holds_anything(self, tile: Tile, survey: Survey | None) -> bool:
        if survey is None or survey.red_cells.thick_film:
            return False
        core = _trimmed(tile, 0, self._grid_px(Scale(survey.red_cells.diameter_px)))[0].core
        return all(side.start < side.stop for side in core) and not survey.blank[survey.grid.spanned_by(core)].all()

    def detect(self, images: list[Array], tile: Tile, survey: Survey | None) -> Detected | None:
        if not (survey and self._holds_anything(tile, survey)):
            return None
        setup, red_cells = self.setup, survey.red_cells
        grid_px = self._grid_px(scale := Scale(red_cells.diameter_px))
        tile, read = _trimmed(tile, self._read_px(scale) + grid_px, grid_px)
        tile, part = _trimmed(tile, self._halo_px(scale), grid_px)
        stains = Stains.of(setup.backend, [image[read] for image in images], red_cells, part)
        images = [image[read][part] for image in images]

        def objects() -> Detected:
            scored = scored_cells(stains, setup.model)
            cells = select_cells(scored, scale, setup.parameters.red_cell_threshold)
            candidates = self.method.detect(images, stains, scored, cells, tile)
            return Detected(tile, images, stains, cells, candidates)

        return setup.backend.at_once(objects, type(self.method))[0]

    def score(self, detected: Detected | None, tile: Tile, survey: Survey | None) -> TileFindings | None:
        if detected is None or survey is None:
            return None
        tile, stains, cells = detected.tile, detected.stains, detected.cells
        parasites, candidates = self.method.score(detected.candidates, stains, cells)
        parasites, cells = parasites[survey.counts(parasites, tile)], cells[survey.counts(cells, tile)]
        parasites, exposure = rows_in_core(parasites, tile), stains.red_cells.exposure
        # Which regions will be counted is not known yet, so each brings its own sample.
        regions = survey.grid.numbers(parasites["centre"])
        parts = (parasites[regions == region] for region in np.unique(regions))
        shown = np.concatenate([parasites[:0], *(part[chosen(part)] for part in parts)])
        return TileFindings(
            cells=rows_in_core(cells, tile),
            parasites=parasites,
            gallery=gallery_crops(detected.images, tile.origin, shown, exposure, stains.scale.diameter_px),
            candidates=candidates[survey.counts(candidates.table, tile)].in_core(tile),
            quality=tally_quality(stains, cells, tile, survey.grid, survey.blank),
        )

    def resolve(self, reports: list[TileFindings | None], survey: Survey | None) -> Findings:
        if survey and survey.red_cells.thick_film:
            raise WrongImageError(THICK_FILM)
        if survey is None or survey.blank.all():
            return _nothing_found(Quality(), None)
        red_cells, grid, tiles = survey.red_cells, survey.grid, [report for report in reports if report]
        scale, cells = Scale(red_cells.diameter_px), np.concatenate([tile.cells for tile in tiles])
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


def _give_to_cells(parasites: Array, cells: Table, scale: Scale) -> Table:
    """Fill in each parasite's red cell, and return the cells.

    An asexual parasite in no cell that was found shows that there is one, so it is added.
    """
    _, levels = nearest_cells(parasites["centre"], cells, scale)
    holding = np.where(parasites["stage"] == RING, HOLDING_LEVEL, _MATURE_HOLDING_LEVEL)
    hostless = (levels >= holding) & (parasites["stage"] != GAMETOCYTE)
    unseen = np.zeros(hostless.sum(), CELL)
    unseen["centre"] = parasites["centre"][hostless]
    unseen["axes"] = circles(scale.diameter_px / 2)
    cells = in_order(np.concatenate([cells, unseen]))
    rows, levels = nearest_cells(parasites["centre"], cells, scale)
    parasites["red_cell"] = np.where(levels < holding, rows + 1, 0)
    return cells
