"""The default method on one tile: nuclei, parasites and cell bodies. `assignment` then resolves the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paracount.assays.leishmania import glass
from paracount.assays.leishmania.assignment import TileFindings, resolve_field
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies, tally_cell_bodies
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import ExposureTally, checked_ranges, tally_exposure
from paracount.assays.leishmania.findings import CompressedLabels, Findings
from paracount.assays.leishmania.glass import Occupied
from paracount.assays.leishmania.nuclei import outshine_haze
from paracount.assays.leishmania.quality import (
    QualitySigns,
    quality_signs,
    signs_reach_px,
    tally_quality,
    tally_reach_px,
)
from paracount.assays.leishmania.setup import Channels, Setup
from paracount.assays.leishmania.spots import kept_candidates, likely_parasites, spots_of
from paracount.imaging.tiles import map_of_window, rows_in_core, rows_in_window, stitched
from paracount.learning.candidates import Candidates
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array, Image, Table
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import close_pairs

# Nuclei touch if their centres are no farther apart than this many times the sum of their radii.
_TOUCHING, _MOST_PARTNERS = 1.25, 4


@dataclass(frozen=True)
class Detected:
    """What the pixels of a tile's core show, in the field's frame. Some of the `nuclei` may be haze."""

    tile: Tile
    nuclei: Array
    spots: Candidates
    cytoplasm: Array | None
    signs: QualitySigns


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
        return math.ceil(signs_reach_px(self.setup))

    @cached_property
    def shared_px(self) -> int:
        bodies, nuclei = CellBodyScale(self.setup), self.setup.nucleus_scale
        partners = bodies.path_px + (1 + 2 * _TOUCHING) * nuclei.longest_px + nuclei.haze_reach_px
        return math.ceil(max(bodies.reach_px, partners, tally_reach_px(self.setup)))

    @property
    def passes(self) -> Sequence[Pass]:
        first = Pass(self._survey_tile, self._survey, calibrates=True)
        stages = self.detect, self.resolve, self.halo_px, self.score
        return first, Pass(
            *stages, needs_pixels=self._holds_anything, shared_px=self.shared_px, detect_together=self.detect_together
        )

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
        """Whether the core can be near enough to any nucleus or parasite to matter to it."""
        if survey.occupied and not survey.occupied.blocks.any():  # One tile then gives the empty tables.
            return not any(part.start for part in tile.core)
        bodies = CellBodyScale(self.setup)
        reach = math.ceil(2 * self.setup.nucleus_scale.longest_px + bodies.path_px + bodies.stain_reach_px)
        rows, columns = (slice(max(part.start - reach, 0), part.stop + reach) for part in tile.core)
        return survey.occupied is None or survey.occupied.reaches((rows, columns))

    def detect(self, images: list[Array], tile: Tile, survey: Survey) -> Detected | None:
        return self.detect_together([images], tile, [survey])[0] if self._holds_anything(tile, survey) else None

    def detect_together(self, fields: list[list[Array]], tile: Tile, surveys: list[Survey]) -> list[Detected]:
        """Of one window, or of several whole fields on a device. A scan is always alone."""
        setup, step, occupied = self.setup, self.setup.nucleus_scale.body_step, surveys[0].occupied
        uploaded = [setup.upload(images, survey.ranges) for images, survey in zip(fields, surveys, strict=True)]
        channels = setup.viewed_in_scan(Channels.stacked(uploaded), tile, self.halo_px, occupied)

        def objects() -> tuple[Table, Candidates, Image | None, QualitySigns]:
            nuclei = setup.likely_nuclei(channels)
            spots = setup.spots(channels, nuclei if setup.network else setup.without_haze(nuclei))
            cytoplasm = channels.cytoplasm and channels.cytoplasm.shrunk(step)[..., *tile.local_core(step)].copy()
            return nuclei, spots, cytoplasm, quality_signs(setup, channels, nuclei, tile, occupied)

        found, detected = setup.backend.at_once(objects, __name__, len(fields)), []
        for own, (nuclei, spots, cytoplasm, signs) in zip(uploaded, found, strict=True):
            in_dna = signs.dna_spots if own.stain and own.stain.only_noise else None
            own_signs = replace(signs, dna_spots=None if in_dna is None else in_dna.in_core(tile))
            detected.append(Detected(tile, rows_in_core(nuclei, tile), spots.in_core(tile), cytoplasm, own_signs))
        return detected

    def score(self, own: Detected | None, tile: Tile, survey: Survey, *others: Detected | None) -> TileFindings | None:
        if own is None:
            return None
        setup, scale, parts = self.setup, CellBodyScale(self.setup), [own, *filter(None, others)]
        nuclei = rows_in_window([part.nuclei for part in parts], tile)
        real = outshine_haze(nuclei, setup.nucleus_scale)
        nuclei, signs = nuclei[real], own.signs.of_nuclei(real[tile.in_core(nuclei)])
        if dna_spots := [part.signs.dna_spots for part in parts if part.signs.dna_spots is not None]:
            signs = replace(signs, dna_spots=Candidates.in_window(dna_spots, tile))
        candidates = setup.beside_nuclei(Candidates.in_window([part.spots for part in parts], tile), nuclei)
        candidates = kept_candidates(setup.score_parasites(candidates))
        candidates = candidates.rounded_for(setup.model.svms[setup.parasite_svm])
        spots = spots_of(candidates.table, setup.parasite_scale)
        parasites = likely_parasites(spots)
        stains = [part.cytoplasm for part in parts if part.cytoplasm is not None]
        cytoplasm = map_of_window(stains, [part.tile for part in parts], tile, scale.step) if stains else None
        labels = grow_cell_bodies(cytoplasm, tile.window_shape, nuclei, parasites, scale)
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
            quality=tally_quality(setup, signs, nuclei, parasites, tile),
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
