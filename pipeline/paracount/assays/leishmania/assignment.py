"""The default method on a whole field's tables: which nuclei share a cell, and which cell holds each parasite."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.recfunctions import require_fields

from paracount.assays.leishmania.cell_bodies import (
    AREA,
    ON_FURTHER_PARTNERS,
    ON_GLASS,
    ON_OTHERS,
    ON_PARTNER,
    TALLY_COLUMNS,
    CellBodyScale,
)
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.clusters import hosts_of_nests, unite_clusters
from paracount.assays.leishmania.findings import ASSIGNED, HOST, CompressedLabels, Findings, HostMask
from paracount.assays.leishmania.quality import QualityTally, assess, is_debris, is_haze
from paracount.assays.leishmania.setup import Setup
from paracount.assays.leishmania.spots import counted_parasites
from paracount.learning.candidates import Candidates
from paracount.tiling import Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import close_pairs, connected_groups, in_order, joined, position_keys

# Two touching nuclei are one cell if their cell bodies meet along this share of the root of their area (no waist)
_WAISTLESS = 0.85
# and this much of their outline borders on glass. In a sheet of cells, touching nuclei are usually two cells.
_FREE_OUTLINE = 0.6
# More nuclei are a giant cell if it is also round. A disc's outline on the grid, squared, is 20 times its area.
_MOST_NUCLEI, _ROUND = 12, 30
# Hosts count if their nucleus is this many typical diameters from the edge. Were their own size to decide, the large
# and heavily infected would be dropped more often than the rest.
FRAME_DIAMETERS = 1.25
# With no cell stain, a parasite is outside the cells at these log odds, unless it has more company within this length.
_FREE_ODDS, _MOST_FREE_TOGETHER, _TOGETHER_UM = 0.5, 2, 6.0


@dataclass(frozen=True)
class TileFindings:
    """`nuclei` are all those in the window, in the field's frame. The other members refer to them by row, from 1."""

    tile: Tile
    nuclei: Array
    partners: Array
    cell_body_tally: Array
    cell_body_labels: Array | CompressedLabels
    spots: Array
    candidates: Candidates
    quality: QualityTally


def resolve_field(setup: Setup, ranges: list[Range], tiles: list[TileFindings]) -> Findings:
    nuclei = in_order(np.concatenate([part.nuclei[part.tile.owns(part.nuclei["centre"])] for part in tiles]))
    keys, shape = position_keys(nuclei), tiles[0].tile.field_shape
    numbers = [_field_numbers(part, keys) for part in tiles]
    tally = np.zeros((len(nuclei) + 1, len(TALLY_COLUMNS)), np.int64)
    partners = np.zeros((len(nuclei) + 1, tiles[0].partners.shape[1]), np.int64)
    for part, number in zip(tiles, numbers, strict=True):
        np.add.at(tally, number, part.cell_body_tally)
        in_core = np.flatnonzero(part.tile.owns(part.nuclei["centre"])) + 1
        partners[number[in_core]] = number[part.partners[in_core]]
    hosts, host_of = _hosts(setup, nuclei, tally, partners, shape)

    candidates = Candidates.joined(
        [
            replace(part.candidates, table=_with_hosts(part.candidates.table, host_of[number]))
            for part, number in zip(tiles, numbers, strict=True)
        ]
    )
    host_masks = []
    for part, number in zip(tiles, numbers, strict=True):
        rows, columns = part.tile.core
        host_masks.append(
            HostMask((rows.start, columns.start), CellBodyScale(setup).step, part.cell_body_labels, host_of[number])
        )
    scale, parameters, stained = setup.parasite_scale, setup.parameters, setup.staining.parasites is not None
    quality = assess(setup, ranges, [part.quality for part in tiles], nuclei, shape)
    spots = in_order(
        joined([_with_hosts(part.spots, host_of[number]) for part, number in zip(tiles, numbers, strict=True)])
    )
    parasites = counted_parasites(spots, scale, shape, stained=stained, blur_um=float(np.nan_to_num(quality.blur_um)))
    if parameters.cluster_gap_um:
        parasites["host"] = hosts_of_nests(parasites, nuclei, host_of[1:], scale, shape)
    gap = round(parameters.cluster_gap_um / setup.calibration.search_pixel_um * SUBPIXELS)
    parasites["host"] = unite_clusters(parasites, hosts["centre"], gap)
    if setup.staining.cytoplasm is None and len(hosts):
        by_chance = _release_free(setup, parasites, hosts, shape)
        quality = replace(quality, percent_infected_by_chance=round(-100 * math.expm1(-by_chance), 1))
    parasites = with_enough_evidence(parasites, parameters.infection_evidence)
    assigned = require_fields(parasites, ASSIGNED)
    return Findings(hosts, assigned, host_masks, quality, candidates)


def _with_hosts(table: Array, host_of_label: Array) -> Array:
    table = table.copy()
    table["host"] = host_of_label[table["host"]]
    return table


def _release_free(setup: Setup, parasites: Array, hosts: Array, shape: tuple[int, int]) -> float:
    """Take from their hosts the lone parasites that lie on glass. Returns how many more a host holds by chance.

    Beyond the reach of any cell, free parasites are plain. As many to the area must lie within reach.
    """
    centres = parasites["centre"]
    company = np.bincount(close_pairs(centres, centres, setup.parasite_scale.subpixels(_TOGETHER_UM))[0])
    lone, held = company <= _MOST_FREE_TOGETHER, parasites["host"] > 0
    beyond, within_px = int((lone & ~held).sum()), int(hosts["area_px"].sum())
    # Less two deviations, so that a few specks are not taken for an inoculum.
    expected = (
        max(beyond - 2 * math.sqrt(beyond), 0) * within_px / max(math.prod(shape) - within_px, 0.1 * within_px, 1)
    )
    # Where the cells themselves do not show, every parasite seems to lie on glass. So no more go than are expected.
    on_glass = np.flatnonzero(lone & held & (parasites["free"] > _FREE_ODDS))
    released = on_glass[np.argsort(-parasites["free"][on_glass], kind="stable")[: round(expected)]]
    parasites["host"][released] = 0
    return max(min(expected, int((lone & held).sum())) - len(released), 0) / max(len(hosts), 1)


def _hosts(setup: Setup, nuclei: Array, tally: Array, partners: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The table of hosts, and the host of each nucleus; debris and haze have none."""
    is_host = np.concatenate([[False], ~is_debris(nuclei) & ~is_haze(nuclei)])
    if setup.staining.cytoplasm is None:
        firsts = np.arange(len(tally))
    else:
        firsts = _first_nuclei(partners * (is_host[:, None] & is_host[partners]), tally)
    first_nuclei, host_of = np.unique(firsts * is_host, return_inverse=True)
    hosts = np.zeros(len(first_nuclei) - 1, HOST)
    hosts["centre"] = nuclei["centre"][first_nuclei[1:] - 1]
    hosts["nuclei"] = np.bincount(host_of)[1:]
    hosts["area_px"] = np.bincount(host_of, tally[:, AREA])[1:] * CellBodyScale(setup).step ** 2
    from_edge_px = np.minimum(hosts["centre"] / SUBPIXELS, np.array(shape) - 1 - hosts["centre"] / SUBPIXELS)
    hosts["at_border"] = from_edge_px.min(axis=1) < FRAME_DIAMETERS * setup.nucleus_scale.diameter_px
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
    count, nearest = len(partners), partners[:, 0]
    paired = np.flatnonzero(nearest)
    both = tally[paired] + tally[nearest[paired]]
    waistless = tally[paired, ON_PARTNER] >= _WAISTLESS * np.sqrt(both[:, AREA])
    free = both[:, ON_GLASS] >= _FREE_OUTLINE * both[:, [ON_GLASS, ON_FURTHER_PARTNERS, ON_OTHERS]].sum(axis=1)
    in_pair = paired[waistless & free]

    rows, places = np.nonzero(partners)
    groups = connected_groups(count, rows, partners[rows, places])
    area, on_glass, on_others = (np.bincount(groups, tally[:, column], count) for column in (AREA, ON_GLASS, ON_OTHERS))
    outline, nuclei = on_glass + on_others, np.bincount(groups, minlength=count)
    giant = (
        (nuclei > 2) & (nuclei <= _MOST_NUCLEI) & (on_glass >= _FREE_OUTLINE * outline) & (outline**2 <= _ROUND * area)
    )
    in_giant = np.flatnonzero(giant[groups])
    return connected_groups(count, np.append(in_pair, in_giant), np.append(nearest[in_pair], groups[in_giant]))


def with_enough_evidence(parasites: Array, evidence: float) -> Array:
    """One doubtful speck should not make a cell infected: its parasites' scores must add up to `evidence`."""
    hosts, scores = parasites["host"], parasites["score"]
    return np.asarray(parasites[(hosts == 0) | (np.bincount(hosts, scores)[hosts] >= evidence)])
