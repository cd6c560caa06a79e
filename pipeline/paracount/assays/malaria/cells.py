"""Red cells: discs found by their rims, an ellipse traced around each, and the features by which the SVM judges it."""

import numpy as np

from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.rims import RAYS, RIM_TRACER
from paracount.assays.malaria.stains import RED_CELL_UM, Scale, Stains
from paracount.imaging.ellipses import EllipseLimits, diameters, distances_px, roundness
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Array
from paracount_kernels.discs import find_discs
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import best_per_group, close_pairs, in_order, suppress
from paracount_kernels.radial import Rings, circles

CELL = np.dtype([("centre", np.int64, 2), ("axes", np.float64, (2, 2)), ("score", np.float64)])

# As shares of the usual radius.
_DISC_SIZES = (0.72, 0.86, 1.02, 1.25)
_LIMITS = EllipseLimits(longest=2.2, shortest=0.3, farthest_move=0.9)
_SAME_CELL, _SAME_DISC, _FAINTEST_RIM = 0.85, 0.6, 0.22
_DESCRIBED_RINGS = [0, 2, 4, 6, 7, 8, 9, 10, 11, 13, 15]
_COLOUR_RINGS = Rings((0.3, 0.7, 1.25), 8)
_RIM_RANKS = (0, 1, 2, 4, 6, 8, 11, 15)
_SUPPRESSION_ROUNDS = 2
LONGEST_CELL_UM = _LIMITS.longest * RED_CELL_UM / 2
CELL_REACH_UM = (
    (2 * _LIMITS.farthest_move + RAYS.radii[-1] * _LIMITS.longest + 3 * _SAME_CELL + _SAME_DISC) * RED_CELL_UM / 2
)


def cell_candidates(stains: Stains) -> Candidates:
    backend, scale, coarse = stains.backend, stains.scale, stains.coarse
    radius = scale.diameter_px / 2
    radii = [round(size * radius / coarse.step, 1) for size in _DISC_SIZES]
    quarter = backend.mix([coarse.green], [64], 0)
    discs, shares = find_discs(backend, quarter, radii, 0.1 * stains.cell_density, _FAINTEST_RIM)
    pixels, sizes = discs[:, :-1], discs[:, -1]
    starts = stains.grid(coarse.step).positions(pixels)
    best = suppress(shares, *close_pairs(starts, starts, round(_SAME_DISC * radius * SUBPIXELS)), 1)
    sizes, shares, starts = sizes[best], shares[best], starts[best]
    start_axes = circles(np.array(_DISC_SIZES)[sizes] * radius)
    centres, axes = RIM_TRACER.trace(backend, coarse.green, coarse.step, starts, start_axes).fit()
    moved_px = distances_px(centres, starts)
    plausible = _LIMITS.allow(axes, moved_px, radius) & stains.densities.is_lit(centres)
    centres, axes, moved_px, sizes, shares = (part[plausible] for part in (centres, axes, moved_px, sizes, shares))
    rims = RIM_TRACER.trace(backend, coarse.green, coarse.step, centres, axes)
    next_centres, _ = rims.fit()

    features, ones = Features(), np.ones(len(centres), np.float32)
    features.add("size", diameters(axes) / scale.diameter_px)
    features.add("roundness", roundness(axes))
    features.add("moved", moved_px / radius)
    features.add("moved_again", distances_px(next_centres, centres) / radius)
    features.add("rim", shares)
    features.add("disc_size", sizes)
    rim_points = centres[:, None] + scale.subpixels(4.2) * RAYS.directions
    features.add("in_sight", stains.densities.is_lit(np.rint(rim_points).astype(np.int64)).mean(axis=1))
    features.add_ranks("rim_fall", soft_ratio(rims.falls, 0.4 * stains.cell_density), _RIM_RANKS)
    features.add_ranks("rim_radius", rims.radii, _RIM_RANKS)
    rings = RAYS.statistics(np.ascontiguousarray(rims.samples[:, _DESCRIBED_RINGS]))
    features.add_rings("green", rings, GLASS * ones, 1.5 * stains.cell_density * ones)
    difference = _COLOUR_RINGS.sample(backend, stains.coarsened(stains.colour_difference), coarse.step, centres, axes)
    # Model files know the colour difference by this name.
    features.add_rings("foreign", _COLOUR_RINGS.statistics(difference), 0 * ones, 0.3 * UNIT * ones)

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
    point_rows, cell_rows = close_pairs(points, cells["centre"], scale.subpixels(LONGEST_CELL_UM))
    levels, _ = pair_levels(points, point_rows, cells, cell_rows)
    best = best_per_group(point_rows, levels)
    best = best[levels[best] < 2]
    rows, found = np.full(len(points), -1), np.full(len(points), 2.0)
    rows[point_rows[best]], found[point_rows[best]] = cell_rows[best], levels[best]
    return rows, found
