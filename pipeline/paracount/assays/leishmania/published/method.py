"""The published method as passes over a field: blobs, then a region around each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import exposure_pass
from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.nuclei import NucleusScale
from paracount.assays.leishmania.parasites import PARASITE
from paracount.assays.leishmania.published.association import (
    Region,
    holders,
    host_table,
    one_per_cell,
    refine_by_nuclei,
)
from paracount.assays.leishmania.published.blobs import BlobSearch, TileBlobs, genuine_blobs
from paracount.assays.leishmania.published.regions import Separation
from paracount.assays.leishmania.published.segmentation import Segmentation
from paracount.assays.leishmania.quality import (
    Quality,
    QualityTally,
    assess,
    quality_signs,
    signs_reach_px,
    tally_quality,
    tally_reach_px,
)
from paracount.assays.leishmania.setup import Setup
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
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
class _TileSearch:
    """The blobs of a tile, then what the default method finds there."""

    hosts: TileBlobs
    parasites: TileBlobs
    spots: TileBlobs
    default_nuclei: Array
    default_parasites: Array
    quality: QualityTally
    field_shape: tuple[int, int]


@dataclass(frozen=True)
class _TileRegions:
    hosts: list[Region]
    parasites: list[Region]
    field_shape: tuple[int, int]


@dataclass(frozen=True)
class _FieldBlobs:
    """`spots` are parasite nuclei."""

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
        """For host nuclei, whole parasites and parasite nuclei."""
        diameter, pixel_um = self.setup.nucleus_scale.diameter_px, self.setup.parasite_scale.pixel_um
        parasites = _SPOT_RADII_UM if self.setup.staining.parasites is None else _PARASITE_RADII_UM
        sizes = (_NUCLEUS_RADII, diameter), (parasites, 1 / pixel_um), (_SPOT_RADII_UM, 1 / pixel_um)
        return [BlobSearch(low * unit, high * unit) for (low, high), unit in sizes]

    @property
    def _segmentations(self) -> tuple[Segmentation, Segmentation]:
        """For hosts and for parasites."""
        nuclei, parasites, table = self._fine_scale, self.setup.parasite_scale, self.setup.parameters.published
        weights = table.alignment_weight, table.sharpness_weight, table.distance_weight
        host_rules = Separation(table.host_points_per_harmonic, table.psi_rad, table.host_gamma, weights)
        parasite_rules = Separation(table.parasite_points_per_harmonic, table.psi_rad, table.parasite_gamma, weights)
        host_px, parasite_px = _HOST_REGION * nuclei.diameter_px, _PARASITE_REGION_UM / parasites.pixel_um
        return (
            Segmentation(nuclei.outline_step, host_px, _HOST_SMOOTHING, table.clusters, host_rules),
            Segmentation(
                parasites.step, parasite_px, _PARASITE_SMOOTHING, table.clusters, parasite_rules, only_brightest=True
            ),
        )

    @property
    def _fine_scale(self) -> NucleusScale:
        """The paper's outlines have no network to help them."""
        return NucleusScale(self.setup.nucleus_scale.diameter_px)

    @property
    def alignment_px(self) -> int:
        return math.lcm(
            self.setup.alignment_px, self._fine_scale.alignment_px, *(search.alignment_px for search in self._searches)
        )

    @property
    def passes(self) -> Sequence[Pass]:
        quality_px = signs_reach_px(self.setup) + tally_reach_px(self.setup)
        blob_halo = math.ceil(max(quality_px, *(search.reach_px for search in self._searches)))
        region_halo = max(segmentation.reach_px for segmentation in self._segmentations)
        return (
            exposure_pass(self.setup.staining),
            Pass(self._find_blobs, self._select_blobs, blob_halo),
            Pass(self._find_regions, self._associate, region_halo),
        )

    def _find_blobs(self, images: list[Array], tile: Tile, ranges: list[Range]) -> _TileSearch:
        channels, (host_search, parasite_search, spot_search) = self.setup.upload(images, ranges), self._searches
        # Quality flags and debris mean the same under either method, so they rest on what the default finds.
        channels = self.setup.viewed(channels, tile)
        nuclei = self.setup.find_nuclei(channels)
        parasites = self.setup.find_parasites(channels, nuclei)
        signs = self.setup.backend.fetch(quality_signs(self.setup, channels, nuclei, tile))
        return _TileSearch(
            hosts=host_search.search(channels.dna, tile),
            parasites=parasite_search.search(channels.stain or channels.dna, tile),
            spots=spot_search.search(channels.dna, tile),
            default_nuclei=rows_in_core(nuclei, tile),
            default_parasites=rows_in_core(parasites, tile),
            quality=tally_quality(self.setup, signs, nuclei, parasites, tile),
            field_shape=tile.field_shape,
        )

    def _select_blobs(self, tiles: list[_TileSearch], ranges: list[Range]) -> _FieldBlobs:
        setup, parameters = self.setup, self.setup.parameters.published
        nuclei = in_order(np.concatenate([tile.default_nuclei for tile in tiles]))
        references = np.concatenate([tile.default_parasites["centre"] for tile in tiles])
        hosts, parasites = [tile.hosts for tile in tiles], [tile.parasites for tile in tiles]
        if setup.staining.parasites is None:
            parasites = [replace(blobs, table=_outside(blobs.table, nuclei, setup)) for blobs in parasites]
        host_reach = round(setup.nucleus_scale.radius_px * SUBPIXELS)
        parasite_reach = setup.parasite_scale.subpixels(_SPOT_SPACING_UM)
        return _FieldBlobs(
            ranges=ranges,
            hosts=genuine_blobs(hosts, parameters.host_epsilon, nuclei["centre"], host_reach),
            parasites=genuine_blobs(parasites, parameters.parasite_epsilon, references, parasite_reach),
            spots=_outside(in_order(np.concatenate([tile.spots.table for tile in tiles])), nuclei, setup),
            quality=assess(setup, ranges, [tile.quality for tile in tiles], nuclei, tiles[0].field_shape),
        )

    def _find_regions(self, images: list[Array], tile: Tile, blobs: _FieldBlobs) -> _TileRegions:
        channels, (hosts, parasites) = self.setup.upload(images, blobs.ranges), self._segmentations
        return _TileRegions(
            hosts.regions(channels.cytoplasm or channels.dna, blobs.hosts, tile),
            parasites.regions(channels.stain or channels.dna, blobs.parasites, tile),
            tile.field_shape,
        )

    def _associate(self, tiles: list[_TileRegions], blobs: _FieldBlobs) -> Findings:
        cells, nuclei = one_per_cell([region for tile in tiles for region in tile.hosts])
        regions, _ = one_per_cell([region for tile in tiles for region in tile.parasites])
        parasites = refine_by_nuclei(regions, blobs.spots, self.setup.parasite_scale.subpixels(_SPOT_SPACING_UM))
        unstained = self.setup.staining.cytoplasm is None
        parasites["host"] = holders(
            cells, parasites["centre"], unstained * _UNSTAINED_REACH * self.setup.nucleus_scale.diameter_px
        )
        hosts, host_masks = host_table(cells, nuclei, tiles[0].field_shape)
        return Findings(hosts, parasites, host_masks, blobs.quality, Candidates.empty(PARASITE))


def _outside(blobs: Array, nuclei: Array, setup: Setup) -> Array:
    """The blobs that are no part of a host nucleus."""
    rows, hosts = close_pairs(
        blobs["centre"], nuclei["centre"], math.ceil(_NUCLEUS_RIM * SUBPIXELS * setup.nucleus_scale.longest_px)
    )
    inside = pair_levels(blobs["centre"], rows, nuclei, hosts)[0] < _NUCLEUS_RIM
    return np.delete(blobs, rows[inside])
