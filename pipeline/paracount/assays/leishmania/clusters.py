"""Parasites that lie together came from one, and so share a host, whichever nucleus each is nearest."""

import numpy as np

from paracount.assays.leishmania.parasites import ParasiteScale
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import best_per_group, close_pairs, connected_groups
from paracount_kernels.radial import Rings

# A cell gives up its part of a cluster if that is at most this share, and it holds at most this many parasites in all.
_STRAY_SHARE, _STRAY_PARASITES = 0.4, 4
# So does one whose parasites are this share of a large nest, if their mean direction from its nucleus is this long.
_NEST_FRINGE, _ONE_SIDED = 0.2, 0.85
# A nest is at least this many parasites, each within this gap of the next. The last length is from a nucleus's rim.
_LEAST_NEST, _NEST_GAP_UM, _BESIDE_NUCLEUS_UM = 25, 6.5, 5.0
_DIRECTIONS = Rings((1.0,), 24).pattern.astype(float)
# A nucleus is a nest's own if the parasites reach this share of the way round it, or nearly as far as round any other.
_ENCLOSED, _NEARLY = 0.48, 0.8
# A nest this large that the field's edge cuts, and that encloses no nucleus, has its own beyond the edge.
_LEAST_CUT_NEST, _LEAST_ENCLOSED_IF_CUT = 40, 0.4


def hosts_of_nests(
    parasites: Array, nuclei: Array, nucleus_hosts: Array, scale: ParasiteScale, shape: tuple[int, int]
) -> Array:
    """Each parasite's host, once nests have gone to the nuclei that they enclose. A neighbour is only touched."""
    centres, hosts, gap = parasites["centre"], parasites["host"].copy(), scale.subpixels(_NEST_GAP_UM)
    clusters = connected_groups(len(hosts), *close_pairs(centres, centres, gap))
    members = np.flatnonzero(np.bincount(clusters)[clusters] >= _LEAST_NEST)
    if not len(members) or not len(nuclei):
        return hosts
    nests, touched, enclosure = _enclosures(centres[members], clusters[members], nuclei, scale)
    members = members[np.argsort(clusters[members], kind="stable")]
    for rows in np.split(members, np.flatnonzero(np.diff(clusters[members])) + 1):
        beside = np.arange(*np.searchsorted(nests, [clusters[rows[0]], clusters[rows[0]] + 1]))
        beside = beside[nucleus_hosts[touched[beside]] > 0]
        best = enclosure[beside].max(initial=0)
        cut = np.minimum(centres[rows], np.array(shape) * SUBPIXELS - centres[rows]).min() < gap / 2
        if cut and len(rows) >= _LEAST_CUT_NEST and best < _LEAST_ENCLOSED_IF_CUT:
            hosts[rows] = 0
        elif len(beside):
            owners = touched[beside[enclosure[beside] >= min(_ENCLOSED, _NEARLY * best)]]
            strays = rows[(hosts[rows] != nucleus_hosts[owners, None]).all(axis=0)]
            squared = [np.square(centres[strays] - centre).sum(axis=1) for centre in nuclei["centre"][owners]]
            hosts[strays] = nucleus_hosts[owners[np.argmin(squared, axis=0)]]
    return hosts


def _enclosures(centres: Array, nests: Array, nuclei: Array, scale: ParasiteScale) -> tuple[Array, Array, Array]:
    """Each nest and nucleus that touch, in order, and the share of a turn outside the nest's widest opening."""
    beside = scale.subpixels(_BESIDE_NUCLEUS_UM)
    reach = int(np.sqrt(np.square(nuclei["axes"]).sum(axis=1).max()) * SUBPIXELS) + beside
    rows, near = close_pairs(centres, nuclei["centre"], reach)
    levels, distances = pair_levels(centres, rows, nuclei, near)
    touching = distances * (1 - 1 / np.maximum(levels, 1e-3)) < beside
    rows, near = rows[touching], near[touching]
    pairs, pair_of = np.unique(nests[rows] << 32 | near, return_inverse=True)
    # Products of whole numbers, so that every machine puts a parasite in the same direction.
    along = (centres[rows] - nuclei["centre"][near]).astype(float) @ _DIRECTIONS.T
    taken = np.zeros((len(pairs), len(_DIRECTIONS)), bool)
    taken[pair_of, along.argmax(axis=1)] = True
    places = np.arange(2 * len(_DIRECTIONS))
    since_taken = places - np.maximum.accumulate(np.tile(taken, 2) * places, axis=1)
    return pairs >> 32, pairs & 0xFFFFFFFF, 1 - since_taken.max(axis=1) / len(_DIRECTIONS)


def unite_clusters(parasites: Array, host_centres: Array, gap: int) -> Array:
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
