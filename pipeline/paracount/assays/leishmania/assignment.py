"""The default method on a whole field's tables: which nuclei share a cell, and which cell holds each parasite."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.cell_bodies import (
    AREA,
    ON_FIELD_EDGE,
    ON_GLASS,
    ON_OTHERS,
    ON_PARTNER,
    TALLY_COLUMNS,
    CellBodyScale,
)
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.findings import HOST, CompressedLabels, Findings, HostMask
from paracount.assays.leishmania.quality import QualityTally, assess, is_debris
from paracount.assays.leishmania.setup import Setup
from paracount.imaging.ellipses import near_edge
from paracount.learning.candidates import Candidates
from paracount.tiling import Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import best_per_group, close_pairs, connected_groups, in_order, position_keys

# Two touching nuclei are one cell if their cell bodies meet along this share of the root of their area (no waist)
_WAISTLESS = 0.85
# and this much of their outline borders on glass. In a sheet of cells, touching nuclei are usually two cells.
_FREE_OUTLINE = 0.6
# A cell gives up its part of a cluster if that is at most this share, and it holds at most this many parasites in all.
_STRAY_SHARE, _STRAY_PARASITES = 0.4, 4
# So does one whose parasites are this share of a large nest, if their mean direction from its nucleus is this long.
_NEST_FRINGE, _ONE_SIDED = 0.2, 0.85
# With no cell stain, a cell is taken to reach this many times as far as its nucleus.
_UNSTAINED_EXTENT = 2.0


@dataclass(frozen=True)
class TileFindings:
    """`nuclei` are all those in the window, in the field's frame. The other members refer to them by row, from 1."""

    tile: Tile
    nuclei: Array
    partners: Array
    cell_body_tally: Array
    cell_body_labels: Array | CompressedLabels
    parasites: Array
    candidates: Candidates
    quality: QualityTally


def resolve_field(setup: Setup, ranges: list[Range], tiles: list[TileFindings]) -> Findings:
    nuclei = in_order(np.concatenate([part.nuclei[part.tile.owns(part.nuclei["centre"])] for part in tiles]))
    keys, shape = position_keys(nuclei), tiles[0].tile.field_shape
    numbers = [_field_numbers(part, keys) for part in tiles]
    tally = np.zeros((len(nuclei) + 1, len(TALLY_COLUMNS)), np.int64)
    partners = np.zeros(len(nuclei) + 1, np.int64)
    for part, number in zip(tiles, numbers, strict=True):
        np.add.at(tally, number, part.cell_body_tally)
        in_core = np.flatnonzero(part.tile.owns(part.nuclei["centre"])) + 1
        partners[number[in_core]] = number[part.partners[in_core]]
    hosts, host_of = _hosts(setup, nuclei, tally, partners, shape)

    host_masks, tile_parasites = [], []
    for part, number in zip(tiles, numbers, strict=True):
        rows, columns = part.tile.core
        host_masks.append(
            HostMask((rows.start, columns.start), CellBodyScale(setup).step, part.cell_body_labels, host_of[number])
        )
        tile_parasites.append(part.parasites.copy())
        tile_parasites[-1]["host"] = host_of[number[part.parasites["host"]]]
    parasites = in_order(np.concatenate(tile_parasites))
    gap = round(setup.parameters.cluster_gap_um / setup.calibration.pixel_um * SUBPIXELS)
    parasites["host"] = _unite_clusters(parasites, hosts["centre"], gap)
    quality = assess(setup, ranges, [part.quality for part in tiles], nuclei, shape)
    parasites = _with_enough_evidence(parasites, setup.parameters.infection_evidence)
    return Findings(hosts, parasites, host_masks, quality, Candidates.joined([part.candidates for part in tiles]))


def _hosts(setup: Setup, nuclei: Array, tally: Array, partners: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The table of hosts, and the host of each nucleus; debris has none."""
    is_host = np.concatenate([[False], ~is_debris(nuclei)])
    if setup.staining.cytoplasm is None:
        firsts, at_border = np.arange(len(tally)), near_edge(nuclei, shape, _UNSTAINED_EXTENT)
    else:
        firsts = _first_nuclei(partners * (is_host & is_host[partners]), tally)
        at_border = (tally[1:, ON_FIELD_EDGE] > 0) | near_edge(nuclei, shape, 1.0)
    first_nuclei, host_of = np.unique(firsts * is_host, return_inverse=True)
    hosts = np.zeros(len(first_nuclei) - 1, HOST)
    hosts["centre"] = nuclei["centre"][first_nuclei[1:] - 1]
    hosts["nuclei"] = np.bincount(host_of)[1:]
    hosts["area_px"] = np.bincount(host_of, tally[:, AREA])[1:] * CellBodyScale(setup).step ** 2
    hosts["at_border"] = np.bincount(host_of[1:], at_border, len(first_nuclei))[1:] > 0
    return hosts, host_of


def _field_numbers(part: TileFindings, keys: Array) -> Array:
    """The field's number for each of a window's nuclei; 0 for those at its rim that the owning tile did not confirm."""
    window_keys = position_keys(part.nuclei)
    rows = np.searchsorted(keys, window_keys)
    numbers = np.concatenate([[0], np.where(np.append(keys, -1)[rows] == window_keys, rows + 1, 0)])
    if part.cell_body_tally[numbers == 0].any():
        raise RuntimeError("tiles disagree about a nucleus: the halo is too short")
    return numbers


def _first_nuclei(partners: Array, tally: Array) -> Array:
    """For each nucleus, the first nucleus of its cell."""
    paired = np.flatnonzero(partners)
    both = tally[paired] + tally[partners[paired]]
    waistless = tally[paired, ON_PARTNER] >= _WAISTLESS * np.sqrt(both[:, AREA])
    free = both[:, ON_GLASS] >= _FREE_OUTLINE * (both[:, ON_GLASS] + both[:, ON_OTHERS])
    one_cell = paired[waistless & free]
    return connected_groups(len(partners), one_cell, partners[one_cell])


def _unite_clusters(parasites: Array, host_centres: Array, gap: int) -> Array:
    """Amastigotes divide in place, so the fringe of a cluster belongs to the cell that holds the rest."""
    hosts = parasites["host"]
    clusters = connected_groups(len(hosts), *close_pairs(parasites["centre"], parasites["centre"], gap))
    # A part is what one host holds of one cluster.
    parts, part_of, part_sizes = np.unique(clusters << 32 | hosts, return_inverse=True, return_counts=True)
    part_clusters, part_hosts = np.divmod(parts, 1 << 32)
    largest, cluster_sizes = best_per_group(part_clusters, -part_sizes), np.bincount(clusters)[clusters]
    holder = np.zeros(len(hosts), np.int64)
    holder[part_clusters[largest]] = part_hosts[largest]
    stray = (part_sizes[part_of] <= _STRAY_SHARE * cluster_sizes) & (holder[clusters] > 0)
    loads = np.bincount(hosts)[hosts]
    offsets = parasites["centre"] - np.concatenate([[(0, 0)], host_centres])[hosts]
    down, across = (np.bincount(hosts, axis)[hosts] for axis in offsets.T / (np.sqrt((offsets**2).sum(axis=1)) + 1))
    to_one_side = (down**2 + across**2 > (_ONE_SIDED * loads) ** 2) & (loads <= _NEST_FRINGE * cluster_sizes)
    stray &= (hosts == 0) | (loads <= _STRAY_PARASITES) | to_one_side
    return np.where(stray, holder[clusters], hosts)


def _with_enough_evidence(parasites: Array, evidence: float) -> Array:
    """One doubtful speck should not make a cell infected: its parasites' scores must add up to `evidence`."""
    hosts, scores = parasites["host"], parasites["score"]
    return np.asarray(parasites[np.where(hosts > 0, np.bincount(hosts, scores)[hosts], scores) >= evidence])
