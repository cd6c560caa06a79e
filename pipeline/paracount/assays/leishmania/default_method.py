"""The default method on one tile: nuclei, parasites, bodies. `assignment` then settles the field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.assignment import TileFindings, settle_field
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies, tally_cell_bodies
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import exposure_pass
from paracount.assays.leishmania.findings import ASSIGNED, CompressedLabels, Findings
from paracount.assays.leishmania.quality import quality_reach_px, tally_quality
from paracount.assays.leishmania.setup import Setup
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import best_per_group, close_pairs

# Nuclei touch if their centres are no farther apart than this many times the sum of their radii.
_TOUCHING = 1.25


@dataclass(frozen=True)
class DefaultMethod:
    setup: Setup

    @property
    def alignment_px(self) -> int:
        return self.setup.alignment_px

    @property
    def halo_px(self) -> int:
        partners = 2 * _TOUCHING * self.setup.nucleus_scale.longest_px
        return math.ceil(max(CellBodyScale(self.setup).reach_px + partners, quality_reach_px(self.setup)))

    @property
    def passes(self) -> Sequence[Pass]:
        return exposure_pass(self.setup.staining), Pass(self._look, self._settle, self.halo_px)

    def _look(self, images: list[Array], tile: Tile, ranges: list[Range]) -> TileFindings:
        setup, scale = self.setup, CellBodyScale(self.setup)
        channels = setup.upload(images, ranges)
        nuclei = setup.find_nuclei(channels.dna)
        parasites = setup.find_parasites(channels, nuclei)
        bodies = grow_cell_bodies(channels, nuclei, parasites, scale)
        quality = tally_quality(setup, channels, nuclei, parasites, tile)

        partners = self._partners(nuclei)
        core = tile.local_core(scale.step)
        bounds = np.array([end for part in core for end in (part.start, part.stop)])
        edges = np.ravel(
            [(part.start == 0, part.stop == side) for part, side in zip(tile.core, tile.field_shape, strict=True)]
        )
        tally = tally_cell_bodies(bodies, bounds, partners, edges)

        assigned = np.zeros(len(parasites), ASSIGNED)
        assigned["centre"], assigned["score"] = parasites["centre"] + tile.origin, parasites["score"]
        assigned["host"] = bodies[tuple(containing_pixels(parasites["centre"], scale.step).T)]
        nuclei["centre"] += tile.origin
        core_bodies = bodies[core].astype(np.min_scalar_type(len(nuclei)))
        kept = core_bodies if edges.all() else CompressedLabels.of(core_bodies)
        return TileFindings(tile, nuclei, partners, tally, assigned[tile.owns(assigned["centre"])], kept, quality)

    def _settle(self, tiles: list[TileFindings], ranges: list[Range]) -> Findings:
        return settle_field(self.setup, ranges, tiles)

    def _partners(self, nuclei: Array) -> Array:
        """By label, the label of the nearest nucleus that touches it, which may share its cell; or 0."""
        centres = nuclei["centre"]
        own, other = close_pairs(centres, centres, int(2 * _TOUCHING * self.setup.nucleus_scale.longest_px * SUBPIXELS))
        own, other = own[own != other], other[own != other]
        spacing = 1 / (
            1 / pair_levels(centres, other, nuclei, own)[0] + 1 / pair_levels(centres, own, nuclei, other)[0]
        )
        nearest = best_per_group(own, spacing)
        nearest = nearest[spacing[nearest] <= _TOUCHING]
        partners = np.zeros(len(nuclei) + 1, np.int64)
        partners[own[nearest] + 1] = other[nearest] + 1
        return partners
