"""Red cells: discs found by their rims, an ellipse traced around each, and the features by which the SVM judges it."""

import numpy as np

from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.rims import RAYS, RIM_TRACER
from paracount.assays.malaria.stains import RED_CELL_UM, Scale, Stains
from paracount.imaging.ellipses import EllipseLimits, diameters, distances_px, roundness
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Column, Table
from paracount_kernels.columns import backend_of, beside, table_like
from paracount_kernels.discs import find_discs
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import close_pairs, in_order, suppress
from paracount_kernels.radial import Rings, circles

CELL = np.dtype([("centre", np.int64, 2), ("axes", np.float64, (2, 2)), ("score", np.float64)])
_START = np.dtype([("centre", np.int64, 2), ("size", np.int64), ("share", np.float64)])
_OUTLINE = np.dtype([*_START.descr, ("axes", np.float64, (2, 2)), ("moved_px", np.float64)])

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


def _outlines(stains: Stains) -> Table:
    """The plausible ones."""
    backend, coarse, radius = stains.backend, stains.coarse, stains.scale.diameter_px / 2
    radii = [round(size * radius / coarse.step, 1) for size in _DISC_SIZES]
    discs = find_discs(backend, backend.mix([coarse.green], [64], 0), radii, 0.1 * stains.cell_density, _FAINTEST_RIM)
    places = stains.grid(coarse.step).positions(discs["pixel"])
    starts = table_like(discs, _START, centre=places, size=discs["size"], share=discs["share"])
    rivals = close_pairs(starts, starts, round(_SAME_DISC * radius * SUBPIXELS))
    starts = starts.compress(suppress(starts["share"], *rivals, 1))
    first_axes = circles(beside(starts, _DISC_SIZES)[starts["size"]] * radius)
    centres, axes = RIM_TRACER.trace(backend, coarse.green, coarse.step, starts["centre"], first_axes).fit()
    moved_px = distances_px(centres, starts["centre"])
    outlines = table_like(starts, _OUTLINE, centre=centres, axes=axes, moved_px=moved_px)
    outlines["size"], outlines["share"] = starts["size"], starts["share"]
    return outlines.compress(_LIMITS.allow(axes, moved_px, radius) & stains.densities.is_lit(centres))


def cell_candidates(stains: Stains) -> Candidates:
    backend, scale, coarse, outlines = stains.backend, stains.scale, stains.coarse, _outlines(stains)
    centres, axes, radius = outlines["centre"], outlines["axes"], scale.diameter_px / 2
    rims = RIM_TRACER.trace(backend, coarse.green, coarse.step, centres, axes)
    next_centres, _ = rims.fit()

    features = Features()
    features.add("size", diameters(axes) / scale.diameter_px)
    features.add("roundness", roundness(axes))
    features.add("moved", outlines["moved_px"] / radius)
    features.add("moved_again", distances_px(next_centres, centres) / radius)
    features.add("rim", outlines["share"])
    features.add("disc_size", outlines["size"])
    rim_points = centres[:, None] + beside(centres, scale.subpixels(4.2) * RAYS.directions)
    features.add("in_sight", stains.densities.share_lit(np.rint(rim_points).astype(np.int64)))
    features.add_ranks("rim_fall", soft_ratio(rims.falls, 0.4 * stains.cell_density), _RIM_RANKS)
    features.add_ranks("rim_radius", rims.radii, _RIM_RANKS)
    rings = RAYS.statistics(rims.samples[:, _DESCRIBED_RINGS])
    features.add_rings("green", rings, GLASS, 1.5 * stains.cell_density)
    difference = _COLOUR_RINGS.sample(backend, stains.coarsened(stains.colour_difference), coarse.step, centres, axes)
    # Model files know the colour difference by this name.
    features.add_rings("foreign", _COLOUR_RINGS.statistics(difference), 0, 0.3 * UNIT)
    return Candidates.of(table_like(outlines, CELL, centre=centres, axes=axes), features)


def select_cells(candidates: Table, scale: Scale, threshold: float) -> Table:
    """The accepted candidates, one per cell, in order of position."""
    accepted = candidates.compress(candidates["score"] > threshold)
    rivals = close_pairs(accepted, accepted, scale.subpixels(_SAME_CELL * RED_CELL_UM / 2))
    return in_order(accepted.compress(suppress(accepted["score"], *rivals, _SUPPRESSION_ROUNDS)))


def nearest_cells(points: Column, cells: Table, scale: Scale) -> tuple[Column, Column]:
    """Per point, the row of the cell that it lies deepest in, or -1; and its level: 1 on the rim, and at most 2."""
    point_rows, cell_rows = close_pairs(points, cells, scale.subpixels(LONGEST_CELL_UM))
    levels, _ = pair_levels(points, point_rows, cells, cell_rows)
    best = backend_of(points).lowest(point_rows, levels, len(points))
    found = np.minimum(np.append(levels, 2.0)[best], 2)
    return np.where(found < 2, np.append(cell_rows, -1)[best], -1), found
