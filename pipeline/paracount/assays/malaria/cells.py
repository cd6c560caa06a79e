"""Red cells: discs found by their rims, an ellipse traced around each, and the features by which the SVM judges it."""

import numpy as np

from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.rims import RAYS, Rims, diameters
from paracount.assays.malaria.stains import RED_CELL_UM, Scale, Stains
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels import outlines
from paracount_kernels.backend import Array
from paracount_kernels.discs import find_discs
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import best_per_group, close_pairs, in_order, suppress
from paracount_kernels.radial import Rings, circles

CELL = np.dtype([("centre", np.int64, 2), ("axes", np.float64, (2, 2)), ("score", np.float64)])

# As shares of the usual radius.
_DISC_SIZES = (0.72, 0.86, 1.02, 1.25)
_LONGEST, _SHORTEST, _FARTHEST_MOVE, _SAME_CELL = 2.2, 0.3, 0.9, 0.85
_FAINTEST_RIM, _SAME_DISC = 0.22, 0.6
_DESCRIBED_RINGS = [0, 2, 4, 6, 7, 8, 9, 10, 11, 13, 15]
_COLOUR_RINGS = Rings((0.3, 0.7, 1.25), 8)
_RIM_RANKS = (0, 1, 2, 4, 6, 8, 11, 15)
_SUPPRESSION_ROUNDS = 2
LONGEST_CELL_UM = _LONGEST * RED_CELL_UM / 2
CELL_REACH_UM = (2 * _FARTHEST_MOVE + RAYS.radii[-1] * _LONGEST + 3 * _SAME_CELL + _SAME_DISC) * RED_CELL_UM / 2


def cell_candidates(stains: Stains) -> Candidates:
    backend, scale, coarse = stains.backend, stains.scale, stains.coarse
    radius = scale.diameter_px / 2
    radii = [round(size * radius / coarse.step, 1) for size in _DISC_SIZES]
    quarter = backend.mix([coarse.green], [64], 0)
    discs, shares = find_discs(backend, quarter, radii, 0.1 * stains.cell_density, _FAINTEST_RIM)
    starts = stains.positions(discs[:, :2], coarse.step)
    best = suppress(shares, *close_pairs(starts, starts, round(_SAME_DISC * radius * SUBPIXELS)), 1)
    discs, shares, starts = discs[best], shares[best], starts[best]
    first = Rims.trace(backend, coarse.green, coarse.step, starts, circles(np.array(_DISC_SIZES)[discs[:, 2]] * radius))
    long, short = outlines.semi_axes(first.axes)
    moved = np.sqrt(((first.centres - starts) ** 2).sum(axis=1)) / SUBPIXELS / radius
    sound = (moved <= _FARTHEST_MOVE) & (long <= _LONGEST * radius) & (short >= _SHORTEST * radius)
    sound &= stains.densities.is_lit(first.centres)
    centres, axes = first.centres[sound], first.axes[sound]
    rims = Rims.trace(backend, coarse.green, coarse.step, centres, axes)

    features, ones = Features(), np.ones(len(centres), np.float32)
    features.add("size", diameters(axes) / scale.diameter_px)
    features.add("roundness", (short / long)[sound])
    features.add("moved", moved[sound])
    features.add("moved_again", np.sqrt(((rims.centres - centres) ** 2).sum(axis=1)) / SUBPIXELS / radius)
    features.add("rim", shares[sound])
    features.add("disc_size", discs[sound, 2])
    rim_points = centres[:, None] + scale.subpixels(4.2) * RAYS.directions
    features.add("in_sight", stains.densities.is_lit(np.rint(rim_points).astype(np.int64)).mean(axis=1))
    features.add_ranks("rim_fall", soft_ratio(rims.falls, 0.4 * stains.cell_density), _RIM_RANKS)
    features.add_ranks("rim_radius", rims.radii, _RIM_RANKS)
    rings = RAYS.statistics(np.ascontiguousarray(rims.samples[:, _DESCRIBED_RINGS]))
    features.add_rings("green", rings, GLASS * ones, 1.5 * stains.cell_density * ones)
    foreign = _COLOUR_RINGS.sample(backend, stains.coarsened(stains.colour_difference), coarse.step, centres, axes)
    features.add_rings("foreign", _COLOUR_RINGS.statistics(foreign), 0 * ones, 0.3 * UNIT * ones)

    table = np.zeros(len(centres), CELL)
    table["centre"], table["axes"] = centres, axes
    return Candidates.of(table, features)


def select_cells(candidates: Array, scale: Scale, threshold: float) -> Array:
    """The accepted candidates, one per cell, in order of position."""
    accepted = candidates[candidates["score"] > threshold]
    rivals = close_pairs(accepted["centre"], accepted["centre"], scale.subpixels(_SAME_CELL * RED_CELL_UM / 2))
    return in_order(accepted[suppress(accepted["score"], *rivals, _SUPPRESSION_ROUNDS)])


def nearest_cells(points: Array, cells: Array, scale: Scale) -> tuple[Array, Array]:
    """Per point, the row of the cell that it lies deepest in, or -1; and its level: 1 on the rim, and at most 2."""
    own, other = close_pairs(points, cells["centre"], scale.subpixels(LONGEST_CELL_UM))
    levels = outlines.pair_levels(points, own, cells, other)[0]
    best = best_per_group(own, levels)
    best = best[levels[best] < 2]
    rows, found = np.full(len(points), -1), np.full(len(points), 2.0)
    rows[own[best]], found[own[best]] = other[best], levels[best]
    return rows, found
