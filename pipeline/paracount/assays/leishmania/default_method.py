"""The default method on one tile: nuclei, parasites and cell bodies. `assignment` then resolves the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount.assays.leishmania.assignment import TileFindings, resolve_field
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies, tally_cell_bodies
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import exposure_pass
from paracount.assays.leishmania.findings import CompressedLabels, Findings
from paracount.assays.leishmania.nuclei import NUCLEUS
from paracount.assays.leishmania.parasites import PARASITE
from paracount.assays.leishmania.quality import quality_reach_px, tally_quality
from paracount.assays.leishmania.setup import Channels, Setup
from paracount.assays.leishmania.spots import kept_candidates, likely_parasites, spots_of
from paracount.imaging.tiles import rows_in_core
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
    """A tile's window, with its parasite candidates not yet scored. Their features depend on the nuclei.

    Bare glass has none.
    """

    channels: Channels
    nuclei: Array
    candidates: Candidates | None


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
        return exposure_pass(self.setup.staining), Pass(self.detect, self.resolve, self.halo_px, self.score)

    def detect(self, images: list[Array], tile: Tile, ranges: list[Range]) -> Detected:
        channels = self.setup.mapped(self.setup.upload(images, ranges), tile, self.halo_px)
        if channels.is_bare:
            return Detected(channels, np.zeros(0, NUCLEUS), None)
        nuclei = self.setup.find_nuclei(channels)
        return Detected(channels, nuclei, self.setup.parasite_candidates(channels, nuclei))

    def score(self, detected: Detected, tile: Tile, ranges: list[Range]) -> TileFindings:
        setup, scale, nuclei = self.setup, CellBodyScale(self.setup), detected.nuclei
        candidates = Candidates.empty(PARASITE)
        if detected.candidates is not None:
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
            quality=tally_quality(setup, detected.channels, nuclei, parasites, tile),
        )

    def resolve(self, tiles: list[TileFindings], ranges: list[Range]) -> Findings:
        return resolve_field(self.setup, ranges, tiles)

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
