"""On a whole field's regions: one cell per region, parasites refined by their nuclei, and each given to its cell."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from paracount.assays.leishmania.findings import ASSIGNED, HOST, HostMask
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_kernels.points import best_per_group, close_pairs, in_order, suppress


@dataclass(frozen=True)
class Region:
    """A blob's convex region: a mask on a grid `step` px wide, whose corner is at pixel `corner` of the field."""

    blob: Array
    corner: tuple[int, int]
    step: int
    mask: Array

    def touches_edge(self, field_shape: tuple[int, int]) -> bool:
        ends = np.array(self.corner) + np.array(self.mask.shape) * self.step
        return min(self.corner) == 0 or bool((ends >= field_shape).any())


def _centres(regions: list[Region]) -> Array:
    return np.array([region.blob["centre"] for region in regions], np.int64).reshape(-1, 2)


def members(regions: list[Region], centres: Array) -> list[Array]:
    """For each region, the indices of the centres that it holds."""
    if not regions:
        return []
    tops, lefts, steps, heights, widths = np.array([(*one.corner, one.step, *one.mask.shape) for one in regions]).T
    holder, points = close_pairs(_centres(regions), centres, int(((heights + widths) * steps).max()) * SUBPIXELS)
    y, x = containing_pixels(centres).T
    rows, columns = (y[points] - tops[holder]) // steps[holder], (x[points] - lefts[holder]) // steps[holder]
    inside = (rows >= 0) & (rows < heights[holder]) & (columns >= 0) & (columns < widths[holder])
    masks, starts = (
        np.concatenate([one.mask.ravel() for one in regions]),
        np.cumsum(heights * widths) - heights * widths,
    )
    inside[inside] = masks[(starts[holder] + rows * widths[holder] + columns)[inside]]
    held, ends = points[inside], np.searchsorted(holder[inside], np.arange(len(regions) + 1)).tolist()
    return [held[start:stop] for start, stop in pairwise(ends)]


def one_per_cell(regions: list[Region]) -> tuple[list[Region], Array]:
    """Strongest first, each region discards the other blobs inside it. Also returns how many blobs each stands for."""
    regions = sorted(regions, key=lambda region: region.blob["centre"].tolist())
    inside, taken = members(regions, _centres(regions)), np.zeros(len(regions), bool)
    blobs = np.zeros(len(regions), np.int64)
    for number in np.argsort([-region.blob["response"] for region in regions], kind="stable"):
        if not taken[number]:
            blobs[number] = np.count_nonzero(~taken[inside[number]])
            taken[inside[number]] = True
    return [region for region, count in zip(regions, blobs, strict=True) if count], blobs[blobs > 0]


def host_table(regions: list[Region], nuclei: Array, field_shape: tuple[int, int]) -> tuple[Array, list[HostMask]]:
    hosts = np.zeros(len(regions), HOST)
    hosts["centre"], hosts["nuclei"] = _centres(regions), nuclei
    hosts["area_px"] = [np.count_nonzero(region.mask) * region.step**2 for region in regions]
    hosts["at_border"] = [region.touches_edge(field_shape) for region in regions]
    host_masks = [
        HostMask(one.corner, one.step, one.mask, np.array([0, number])) for number, one in enumerate(regions, 1)
    ]
    # Where regions overlap, the first mask shows. No region holds the blob of a weaker one.
    return hosts, [host_masks[k] for k in np.argsort([-region.blob["response"] for region in regions], kind="stable")]


def refine_by_nuclei(regions: list[Region], spots: Array, spacing: int) -> Array:
    """A region that holds several parasite nuclei is that many parasites. Spots within `spacing` are one nucleus."""
    spots = spots[suppress(spots["response"], *close_pairs(spots["centre"], spots["centre"], spacing), rounds=2)]
    rows, free = [], np.ones(len(spots), bool)
    for region, inside in zip(regions, members(regions, spots["centre"]), strict=True):
        inside = inside[free[inside]]
        free[inside] = False
        centres = spots["centre"][inside] if len(inside) > 1 else [region.blob["centre"]]
        rows += [(centre, region.blob["score"], 0) for centre in centres]
    # Regions can overlap, so one region's blob may be another's nucleus.
    table = in_order(np.array(rows, ASSIGNED))
    return np.asarray(
        table[suppress(table["score"], *close_pairs(table["centre"], table["centre"], spacing // 2), rounds=2)]
    )


def holders(cells: list[Region], centres: Array, reach_px: float) -> Array:
    """The cell that holds each centre; of several the nearest, and of none the nearest within `reach_px`."""
    held = members(cells, centres)
    near_cells, near = close_pairs(_centres(cells), centres, round(reach_px * SUBPIXELS))
    cell = np.concatenate([np.repeat(np.arange(len(cells)), np.array([len(rows) for rows in held], int)), near_cells])
    point = np.concatenate([*held, near])
    best = best_per_group(point, ((centres[point] - _centres(cells)[cell]) ** 2).sum(axis=1))
    hosts = np.zeros(len(centres), np.int64)
    hosts[point[best]] = cell[best] + 1
    return hosts
