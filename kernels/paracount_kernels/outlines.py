"""Ellipses as `axes`: the symmetric 2 x 2 matrix, in px, that takes the unit circle to the outline."""

import numpy as np

from paracount_kernels.backend import Array, Column, Table
from paracount_kernels.columns import backend_of
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.jit import compiled


def semi_axes(axes: Column) -> tuple[Column, Column]:
    """The long and the short radius of each ellipse."""
    middle = (axes[:, 0, 0] + axes[:, 1, 1]) / 2
    spread = np.sqrt(np.square(axes[:, 0, 0] - middle) + np.square(axes[:, 0, 1]))
    return middle + spread, middle - spread


def pair_levels(points: Column, point_rows: Column, ellipses: Table, ellipse_rows: Column) -> tuple[Column, Column]:
    return backend_of(points).pair_levels(points, point_rows, ellipses, ellipse_rows)


@compiled
def paint_ellipses(labels: Array, centres: Array, axes: Array) -> None:
    """Number the pixels of each ellipse from 1; where two overlap, the one that a pixel lies deeper in has it."""
    height, width = labels.shape
    depths = np.ones(labels.shape, np.float32)
    for i in range(len(centres)):
        a, b, c = axes[i, 0, 0], axes[i, 0, 1], axes[i, 1, 1]
        row, column = (centres[i, 0] + SUBPIXELS // 2) // SUBPIXELS, (centres[i, 1] + SUBPIXELS // 2) // SUBPIXELS
        reach = int(max(a, c) + abs(b)) + 1
        for y in range(max(row - reach, 0), min(row + reach + 1, height)):
            for x in range(max(column - reach, 0), min(column + reach + 1, width)):
                dy, dx = y * SUBPIXELS - centres[i, 0], x * SUBPIXELS - centres[i, 1]
                level = ((c * dy - b * dx) ** 2 + (a * dx - b * dy) ** 2) / ((a * c - b * b) * SUBPIXELS) ** 2
                level = 0.0 if y == row and x == column else level
                if level < depths[y, x]:
                    labels[y, x], depths[y, x] = i + 1, level
