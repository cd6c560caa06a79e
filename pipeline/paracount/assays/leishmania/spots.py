"""From scored candidates to parasites. The SVM decides on lone ones, and the density says how many a cluster holds."""

import numpy as np

from paracount.assays.leishmania.parasites import ParasiteScale, selected_rows
from paracount.learning.candidates import Candidates
from paracount_kernels.backend import Array, Table
from paracount_kernels.columns import moved_inside
from paracount_kernels.points import close_pairs, connected_groups, in_order
from paracount_kernels.radial import Rings

SPOT = np.dtype(
    [
        ("centre", np.int64, 2),
        ("score", np.float64),
        ("mass", np.float32),
        ("free", np.float32),
        ("selected", bool),
        ("host", np.int64),
    ]
)
# In parasites. Less than the first is the haze that any texture gives, and the second is likelier than not.
_LEAST_MASS, _LIKELY_MASS = 0.15, 0.5
# Spots this near each other are counted together, if they come to this many parasites.
_CLUSTER_GAP_UM, _LEAST_CLUSTER = 4.5, 2.5
# Around a parasite that is plainly seen, the density holds up to this many, in the DNA and in a stain, which
# spreads wider. Beyond that, the density is trusted more and more.
_MASS_OF_SEEN, _STAINED_MASS_OF_SEEN, _TRUST = 1.21, 1.6, 2.0
# For each that is seen. A patch of faint texture has much density, but hardly a spot that the SVM accepts.
_MOST_UNSEEN = 1
# Over this range of blur, spots that seem to be one come to be several, and the allowance falls away.
_SOFTENING_UM = 0.55, 0.75
# Parasites that only the density tells of score this much at most, and lie this far around the spot that hides them.
_UNRESOLVED_SCORE, _UNRESOLVED_UM = 0.5, 1.3
# How far below the threshold a candidate is kept.
WITHIN_TEACHING = 0.9
_AROUND = Rings((1.0,), 7).directions


def kept_candidates(scored: Candidates) -> Candidates:
    """All that a model which was taught a little could make count."""
    return scored[(scored.table["score"] > -WITHIN_TEACHING) | (scored.table["mass"] >= _LEAST_MASS)]


def spots_of(candidates: Array, scale: ParasiteScale) -> Array:
    """The scored candidates that are a parasite, or hold a part of one."""
    spots = np.zeros(len(candidates), SPOT)
    for name in ("centre", "score", "mass", "free", "host"):
        spots[name] = candidates[name]
    spots["selected"][selected_rows(candidates, scale)] = True
    return np.asarray(spots.compress(spots["selected"] | (spots["mass"] >= _LEAST_MASS)))


def likely_parasites(spots: Array) -> Array:
    """Near enough for a mask. Unlike the count, it needs no more than a tile."""
    return np.asarray(spots.compress(spots["selected"] | (spots["mass"] >= _LIKELY_MASS)))


def counted_parasites(
    spots: Array, scale: ParasiteScale, shape: tuple[int, int], *, stained: bool, blur_um: float = 0.0
) -> Table:
    """A row for each of a field's parasites: the selected spots, and as many more as their clusters' density holds."""
    centres, selected = spots["centre"], spots["selected"]
    clusters = connected_groups(len(spots), *close_pairs(centres, centres, scale.subpixels(_CLUSTER_GAP_UM)))
    masses, seen = np.bincount(clusters, spots["mass"]), np.bincount(clusters, selected)
    allowance = _STAINED_MASS_OF_SEEN if stained else _MASS_OF_SEEN
    surplus = masses - seen * np.interp(blur_um, _SOFTENING_UM, (allowance, 1))
    unseen = np.rint(np.minimum(_TRUST * surplus, masses - seen)).clip(0, _MOST_UNSEEN * seen)
    wanted = seen + unseen * (masses >= _LEAST_CLUSTER)

    # Each spot offers a place for every parasite that it holds any part of, and the fullest places are taken.
    places = np.maximum(np.ceil(spots["mass"]), 1).astype(np.int64)
    rows = np.repeat(np.arange(len(spots)), places)
    turns = np.arange(len(rows)) - np.repeat(np.cumsum(places) - places, places)
    is_seen, fullness = selected[rows] & (turns == 0), spots["mass"][rows] - turns
    order = np.lexsort((-fullness, ~is_seen, clusters[rows]))
    ordered = clusters[rows[order]]
    taken = order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < wanted[ordered]]

    parasites, turns = spots.take(rows[taken]), turns[taken]
    parasites["score"] = np.where(
        is_seen[taken], parasites["score"], _UNRESOLVED_SCORE * np.minimum(fullness[taken], 1)
    )
    offsets = np.rint(_AROUND[3 * turns % len(_AROUND)] * scale.subpixels(_UNRESOLVED_UM)).astype(np.int64)
    parasites["centre"] = moved_inside(parasites["centre"] + (turns > 0)[:, None] * offsets, shape)
    return in_order(parasites)
