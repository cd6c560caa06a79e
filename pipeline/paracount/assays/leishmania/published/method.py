"""The published method as passes over a field: blobs, then a region around each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import exposure_pass
from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.published.association import (
    holders,
    host_table,
    one_per_cell,
    refine_by_nuclei,
)
from paracount.assays.leishmania.published.blobs import BlobSearch, genuine_blobs
from paracount.assays.leishmania.published.regions import Separation
from paracount.assays.leishmania.published.segmentation import Segmentation
from paracount.assays.leishmania.quality import Quality, assess, quality_reach_px, tally_quality
from paracount.assays.leishmania.setup import Setup
from paracount.imaging.tiles import rows_in_core
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import close_pairs, in_order

# The paper gives no sizes. These are in nucleus diameters, then in micrometres for a parasite of the usual size.
_NUCLEUS_RADII, _HOST_REGION, _UNSTAINED_REACH = (0.32, 0.7), 2.6, 1.9
_PARASITE_RADII_UM, _SPOT_RADII_UM, _PARASITE_REGION_UM, _SPOT_SPACING_UM = (0.85, 1.7), (0.7, 1.2), 7.0, 2.2
_HOST_SMOOTHING, _PARASITE_SMOOTHING = 2.0, 0.8  # in pixels of their grids
_NUCLEUS_RIM = 1.05


@dataclass(frozen=True)
class _Blobs:
    ranges: list[Range]
    hosts: Array
    parasites: Array
    spots: Array
    quality: Quality


@dataclass(frozen=True)
class PublishedMethod:
    setup: Setup

    @property
    def _searches(self) -> list[BlobSearch]:
        """For host nuclei, parasite bodies and parasite nuclei."""
        diameter, pixel_um = self.setup.nucleus_scale.diameter_px, self.setup.parasite_scale.pixel_um
        bodies = _SPOT_RADII_UM if self.setup.staining.parasites is None else _PARASITE_RADII_UM
        sizes = (_NUCLEUS_RADII, diameter), (bodies, 1 / pixel_um), (_SPOT_RADII_UM, 1 / pixel_um)
        return [BlobSearch(low * unit, high * unit) for (low, high), unit in sizes]

    @property
    def _segmentations(self) -> tuple[Segmentation, Segmentation]:
        """For hosts and for parasites."""
        nuclei, parasites, table = self.setup.nucleus_scale, self.setup.parasite_scale, self.setup.parameters.published
        weights = table.alignment_weight, table.sharpness_weight, table.distance_weight
        host_rules = Separation(table.host_points_per_harmonic, table.psi_rad, table.host_gamma, weights)
        parasite_rules = Separation(table.parasite_points_per_harmonic, table.psi_rad, table.parasite_gamma, weights)
        host_px, parasite_px = _HOST_REGION * nuclei.diameter_px, _PARASITE_REGION_UM / parasites.pixel_um
        return (
            Segmentation(nuclei.outline_step, host_px, _HOST_SMOOTHING, table.clusters, False, host_rules),
            Segmentation(parasites.step, parasite_px, _PARASITE_SMOOTHING, table.clusters, True, parasite_rules),
        )

    @property
    def alignment_px(self) -> int:
        return math.lcm(self.setup.alignment_px, *(search.alignment_px for search in self._searches))

    @property
    def passes(self) -> Sequence[Pass]:
        blob_halo = math.ceil(max(quality_reach_px(self.setup), *(search.reach_px for search in self._searches)))
        region_halo = max(segmentation.reach_px for segmentation in self._segmentations)
        return (
            exposure_pass(self.setup.staining),
            Pass(self._find_blobs, self._pool_blobs, blob_halo),
            Pass(self._find_regions, self._associate, region_halo),
        )

    def _find_blobs(self, images: list[Array], tile: Tile, ranges: list[Range]) -> tuple[Any, ...]:
        channels = self.setup.upload(images, ranges)
        sources = channels.dna, channels.stain or channels.dna, channels.dna
        blobs = [search.look(channel, tile) for search, channel in zip(self._searches, sources, strict=True)]
        # Quality flags and debris mean the same under either method, so they rest on what the default finds.
        nuclei = self.setup.find_nuclei(channels.dna)
        parasites = self.setup.find_parasites(channels, nuclei)
        quality = tally_quality(self.setup, channels, nuclei, parasites, tile)
        return *blobs, rows_in_core(nuclei, tile), rows_in_core(parasites, tile)["centre"], quality, tile.field_shape

    def _pool_blobs(self, reports: list[tuple[Any, ...]], ranges: list[Range]) -> _Blobs:
        hosts, bodies, spots, tables, references, tallies, shapes = map(list, zip(*reports, strict=True))
        table, nuclei = self.setup.parameters.published, in_order(np.concatenate(tables))
        if self.setup.staining.parasites is None:
            bodies = [(_outside(found, nuclei, self.setup), counts) for found, counts in bodies]
        return _Blobs(
            ranges,
            genuine_blobs(
                hosts, table.host_epsilon, nuclei["centre"], round(self.setup.nucleus_scale.radius_px * SUBPIXELS)
            ),
            genuine_blobs(
                bodies,
                table.parasite_epsilon,
                np.concatenate(references),
                self.setup.parasite_scale.subpixels(_SPOT_SPACING_UM),
            ),
            _outside(in_order(np.concatenate([found for found, _ in spots])), nuclei, self.setup),
            assess(self.setup, ranges, tallies, nuclei, shapes[0]),
        )

    def _find_regions(self, images: list[Array], tile: Tile, blobs: _Blobs) -> tuple[Any, ...]:
        channels, (hosts, parasites) = self.setup.upload(images, blobs.ranges), self._segmentations
        return (
            hosts.regions(channels.cytoplasm or channels.dna, blobs.hosts, tile),
            parasites.regions(channels.stain or channels.dna, blobs.parasites, tile),
            tile.field_shape,
        )

    def _associate(self, reports: list[tuple[Any, ...]], blobs: _Blobs) -> Findings:
        host_regions, parasite_regions, shapes = zip(*reports, strict=True)
        cells, nuclei = one_per_cell([region for regions in host_regions for region in regions])
        bodies, _ = one_per_cell([region for regions in parasite_regions for region in regions])
        parasites = refine_by_nuclei(bodies, blobs.spots, self.setup.parasite_scale.subpixels(_SPOT_SPACING_UM))
        unstained = self.setup.staining.cytoplasm is None
        parasites["host"] = holders(
            cells, parasites["centre"], unstained * _UNSTAINED_REACH * self.setup.nucleus_scale.diameter_px
        )
        hosts, host_masks = host_table(cells, nuclei, shapes[0])
        return Findings(hosts, parasites, host_masks, blobs.quality)


def _outside(blobs: Array, nuclei: Array, setup: Setup) -> Array:
    """The blobs that are no part of a host nucleus."""
    own, other = close_pairs(
        blobs["centre"], nuclei["centre"], math.ceil(_NUCLEUS_RIM * SUBPIXELS * setup.nucleus_scale.longest_px)
    )
    inside = pair_levels(blobs["centre"], own, nuclei, other)[0] < _NUCLEUS_RIM
    return np.delete(blobs, own[inside])
