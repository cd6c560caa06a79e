"""Loops over pairs of points."""

import numpy as np
from numpy import uint64

from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.jit import compiled, in_place

# Where points are sparse, the grid in which neighbours are sought is coarsened to this many cells.
_CELLS_A_POINT = 16


@compiled
def close_pairs(points: Array, others: Array, distance: int) -> Array:
    """With `others` sorted into the cells of a grid, a point's neighbours are three short runs."""
    top = left = bottom = right = 0
    for j in range(len(others)):
        top, bottom = min(top, others[j, 0]), max(bottom, others[j, 0])
        left, right = min(left, others[j, 1]), max(right, others[j, 1])
    side = max(distance, 1)
    while ((bottom - top) / side + 3) * ((right - left) / side + 3) > _CELLS_A_POINT * (len(points) + len(others) + 9):
        side *= 2
    rows, columns = (bottom - top) // side + 1, (right - left) // side + 1
    stride, cells = columns + 2, np.empty(len(others), np.int64)
    starts = np.zeros((rows + 2) * stride + 1, np.int64)
    for j in range(len(others)):
        cells[j] = ((others[j, 0] - top) // side + 1) * stride + (others[j, 1] - left) // side + 1
        starts[cells[j]] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(others), np.int64)
    for j in range(len(others) - 1, -1, -1):
        starts[cells[j]] -= 1
        order[starts[cells[j]]] = j

    corners, most = np.empty(len(points), np.int64), 1
    for i in range(len(points)):
        row, column = (points[i, 0] - top) // side, (points[i, 1] - left) // side
        corners[i] = min(max(row, 0), rows - 1) * stride + min(max(column, 0), columns - 1)
        for cell in (corners[i], corners[i] + stride, corners[i] + 2 * stride):
            most += starts[cell + 3] - starts[cell]
    pairs, count = np.empty((2, most), np.int64), 0
    for i in range(len(points)):
        first, y, x = count, points[i, 0], points[i, 1]
        for cell in (corners[i], corners[i] + stride, corners[i] + 2 * stride):
            for place in range(np.uint64(starts[cell]), np.uint64(starts[cell + 3])):
                other = np.uint64(order[place])
                pairs[0, count], pairs[1, count] = i, other
                count += (others[other, 0] - y) ** 2 + (others[other, 1] - x) ** 2 <= distance * distance
        for slot in range(first + 1, count):
            while slot > first and pairs[1, slot - 1] > pairs[1, slot]:
                pairs[1, slot - 1], pairs[1, slot] = pairs[1, slot], pairs[1, slot - 1]
                slot -= 1
    return pairs[:, :count]


@compiled
def lowest(groups: Array, cost: Array, best: Array) -> None:
    for k in range(len(groups)):
        if best[groups[k]] < 0 or cost[k] < cost[best[groups[k]]]:
            best[groups[k]] = k


@compiled
def pair_levels(
    points: Array, point_rows: Array, centres: Array, axes: Array, ellipse_rows: Array
) -> tuple[Array, Array]:
    levels, distances = np.empty(len(point_rows)), np.empty(len(point_rows))
    for k in range(len(point_rows)):
        i, j = uint64(point_rows[k]), uint64(ellipse_rows[k])
        a, b, c = axes[j, 0, 0], axes[j, 0, 1], axes[j, 1, 1]
        dy, dx = points[i, 0] - centres[j, 0], points[i, 1] - centres[j, 1]
        levels[k] = np.sqrt((c * dy - b * dx) ** 2 + (a * dx - b * dy) ** 2) / ((a * c - b * b) * SUBPIXELS)
        distances[k] = np.sqrt(dy * dy + dx * dx)
    return levels, distances


@in_place
def leave_to_nearest(pixels: Array, rows: Array, others: Array, offsets: Array, densities: Array) -> None:
    for pair in range(len(rows)):
        row, other = rows[pair], others[pair]
        down, across = pixels[other, 0] - pixels[row, 0], pixels[other, 1] - pixels[row, 1]
        limit = down * down + across * across - (other < row)
        for place in range(len(offsets)):
            densities[row, place] *= 2 * (offsets[place, 0] * down + offsets[place, 1] * across) <= limit
