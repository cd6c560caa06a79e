"""The default method on one tile: nuclei, parasites and cell bodies. `assignment` then resolves the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount.assays.leishmania import glass
from paracount.assays.leishmania.assignment import TileFindings, resolve_field
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies, tally_cell_bodies
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import ExposureTally, checked_ranges, tally_exposure
from paracount.assays.leishmania.findings import CompressedLabels, Findings
from paracount.assays.leishmania.glass import Occupied
from paracount.assays.leishmania.quality import quality_reach_px, tally_quality
from paracount.assays.leishmania.setup import Channels, Setup
from paracount.assays.leishmania.spots import kept_candidates, likely_parasites, spots_of
from paracount.imaging.tiles import rows_in_core, stitched
from paracount.learning.candidates import Candidates
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import close_pairs

# Nuclei touch if their centres are no farther apart than this many times the sum of their radii.
_TOUCHING, _MOST_PARTNERS = 1.25, 4


@dataclass(frozen=True)
class Detected:
    """A tile's window, with its parasite candidates not yet scored. Their features depend on the nuclei."""

    channels: Channels
    nuclei: Array
    candidates: Candidates


@dataclass(frozen=True)
class Survey:
    """What the first pass finds in a field. Only a scan is searched for glass."""

    ranges: list[Range]
    occupied: Occupied | None


@dataclass(frozen=True)
class DefaultMethod:
    setup: Setup

    @cached_property
    def alignment_px(self) -> int:
        return self.setup.alignment_px

    @cached_property
    def halo_px(self) -> int:
        setup, bodies = self.setup, CellBodyScale(self.setup)
        partners = bodies.path_px + (1 + 2 * _TOUCHING) * setup.nucleus_scale.longest_px + setup.nucleus_reach_px
        return math.ceil(max(bodies.reach_px, partners, quality_reach_px(setup)))

    @property
    def passes(self) -> Sequence[Pass]:
        first = Pass(self._survey_tile, self._survey, calibrates=True)
        return first, Pass(self.detect, self.resolve, self.halo_px, self.score, needs_pixels=self._holds_anything)

    def _survey_tile(self, images: list[Array], tile: Tile, prior: None) -> tuple[ExposureTally, Array | None]:
        setup, tally = self.setup, tally_exposure(images, tile, prior)
        if not setup.network or math.prod(tile.field_shape) <= glass.SCAN_PX:
            return tally, None
        counted = [images[number] for number in {0, setup.staining.parasites or 0}]
        return tally, glass.standing_out(counted, setup.parasite_scale)

    def _survey(self, reports: list[tuple[ExposureTally, Array | None]], prior: None) -> Survey:
        tallies, blocks = map(list, zip(*reports, strict=True))
        ranges = checked_ranges(self.setup.staining, tallies, prior)
        if blocks[0] is None:
            return Survey(ranges, None)
        standing_out = stitched(blocks, [tally.tile for tally in tallies])
        return Survey(ranges, Occupied.near(standing_out, self.setup.parasite_scale))

    def _holds_anything(self, tile: Tile, survey: Survey) -> bool:
        """Whether any nucleus or parasite can lie near enough to matter to the core."""
        if survey.occupied and not survey.occupied.blocks.any():  # One tile then gives the empty tables.
            return not any(part.start for part in tile.core)
        reach = math.ceil(CellBodyScale(self.setup).path_px + 2 * self.setup.nucleus_scale.longest_px)
        rows, columns = (slice(max(part.start - reach, 0), part.stop + reach) for part in tile.core)
        return survey.occupied is None or survey.occupied.reaches((rows, columns))

    def detect(self, images: list[Array], tile: Tile, survey: Survey) -> Detected | None:
        if not self._holds_anything(tile, survey):
            return None
        channels = self.setup.mapped(self.setup.upload(images, survey.ranges), tile, self.halo_px, survey.occupied)
        nuclei = self.setup.find_nuclei(channels)
        return Detected(channels, nuclei, self.setup.parasite_candidates(channels, nuclei))

    def score(self, detected: Detected | None, tile: Tile, survey: Survey) -> TileFindings | None:
        if detected is None:
            return None
        setup, scale, nuclei = self.setup, CellBodyScale(self.setup), detected.nuclei
        candidates = kept_candidates(setup.score_parasites(detected.candidates))
        candidates = candidates.rounded_for(setup.model.svms[setup.parasite_svm])
        spots = spots_of(candidates.table, setup.parasite_scale)
        parasites = likely_parasites(spots)
        labels = grow_cell_bodies(detected.channels, nuclei, parasites, scale)
        partners = self._partners(nuclei)

        spots["host"] = labels[tuple(containing_pixels(spots["centre"], scale.step).T)]
        field_nuclei = nuclei.copy()
        field_nuclei["centre"] += tile.origin
        candidates.table["host"] = labels[tuple(containing_pixels(candidates.table["centre"], scale.step).T)]
        core_labels = labels[tile.local_core(scale.step)].astype(np.min_scalar_type(len(nuclei)))
        is_whole_field = tile.core == tuple(slice(0, side) for side in tile.field_shape)
        return TileFindings(
            tile=tile,
            nuclei=field_nuclei,
            partners=partners,
            cell_body_tally=tally_cell_bodies(labels, partners, tile, scale.step),
            cell_body_labels=core_labels if is_whole_field else CompressedLabels.of(core_labels),
            spots=rows_in_core(spots, tile),
            candidates=candidates.in_core(tile),
            quality=tally_quality(setup, detected.channels, nuclei, parasites, tile, survey.occupied),
        )

    def resolve(self, tiles: list[TileFindings | None], survey: Survey) -> Findings:
        return resolve_field(self.setup, survey.ranges, [tile for tile in tiles if tile])

    def _partners(self, nuclei: Array) -> Array:
        """By label, those of the nuclei that touch it and so may share its cell, nearest first, and then 0s."""
        centres, reach = nuclei["centre"], int(2 * _TOUCHING * self.setup.nucleus_scale.longest_px * SUBPIXELS)
        first, second = close_pairs(centres, centres, reach)
        first, second = first[first != second], second[first != second]
        level_in_first, _ = pair_levels(centres, second, nuclei, first)
        level_in_second, _ = pair_levels(centres, first, nuclei, second)
        spacing = 1 / (1 / level_in_first + 1 / level_in_second)
        order = np.lexsort((spacing, first))
        first, second = (part[order][spacing[order] <= _TOUCHING] for part in (first, second))
        ranks = np.arange(len(first)) - np.searchsorted(first, first)
        partners, near = np.zeros((len(nuclei) + 1, _MOST_PARTNERS), np.int64), ranks < _MOST_PARTNERS
        partners[first[near] + 1, ranks[near]] = second[near] + 1
        return partners
