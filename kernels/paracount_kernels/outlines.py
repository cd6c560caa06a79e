"""The outline of a bright round object, traced on ring samples, and the ellipse that fits it."""

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.jit import compiled

# An outline pays this much for each ring that it steps in or out, and gains 1 on the object's strongest edge.
_BEND_COST = 0.11
# A rise is the edge of a brighter neighbour, and ends the object too.
_RISE_GAIN = 0.35


@compiled
def blank_outside(samples: Array, pattern: Array, centres: Array, axes: Array, height: int, width: int) -> Array:
    """Set samples beyond the image to the object's lowest, so that its edge ends them. Returns the share per ring."""
    count, rings, spokes = samples.shape
    outside = np.zeros((count, rings), np.float32)
    farthest = np.abs(pattern).max()
    for i in range(count):
        y, x = centres[i, 0] + SUBPIXELS // 2, centres[i, 1] + SUBPIXELS // 2
        reach = farthest * (abs(axes[i, 0, 0]) + abs(axes[i, 0, 1]) + abs(axes[i, 1, 1]))
        if min(min(y, height * SUBPIXELS - y), min(x, width * SUBPIXELS - x)) > reach:
            continue
        lowest = samples[i].min()
        for k in range(rings * spokes):
            down = y + int(axes[i, 0, 0] * pattern[k, 0] + axes[i, 0, 1] * pattern[k, 1])
            across = x + int(axes[i, 1, 0] * pattern[k, 0] + axes[i, 1, 1] * pattern[k, 1])
            if not (0 <= down < height * SUBPIXELS and 0 <= across < width * SUBPIXELS):
                samples[i, k // spokes, k % spokes] = lowest
                outside[i, k // spokes] += 1 / spokes
    return outside


@compiled
def trace_edges(samples: Array, prior: Array) -> tuple[Array, Array]:
    """Per object and spoke: the ring, with its fraction, where the outline crosses, and the fall in brightness there.

    The outline is the best smooth path round the spokes, by dynamic programming. `prior` weighs each ring.
    """
    count, rings, spokes = samples.shape
    run_in = spokes // 4
    length = spokes + 2 * run_in
    edges, falls = np.empty((count, spokes), np.float32), np.empty((count, spokes), np.float32)
    fall, gain = np.zeros((spokes, rings), np.float32), np.empty((spokes, rings), np.float32)
    total = np.full((length + 1, rings + 4), -1e9, np.float32)
    one, two = np.float32(_BEND_COST), np.float32(2.5 * _BEND_COST)
    for i in range(count):
        strongest = np.float32(1)
        for ring in range(1, rings - 1):
            for spoke in range(spokes):
                fall[spoke, ring] = np.float32(samples[i, ring - 1, spoke]) - np.float32(samples[i, ring + 1, spoke])
        for ring in range(1, rings - 1):
            mean = np.float32(0)
            for spoke in range(spokes):
                mean += max(fall[spoke, ring], np.float32(0))
            strongest = max(strongest, mean / np.float32(spokes) * prior[ring])
        for spoke in range(spokes):
            for ring in range(rings):
                share = fall[spoke, ring] / strongest
                gain[spoke, ring] = min(max(share, np.float32(-_RISE_GAIN) * share), np.float32(1.5)) * prior[ring]
        for ring in range(rings):
            total[0, ring + 2] = 0
        for step in range(length):
            before, here, after = total[step], gain[(step - run_in) % spokes], total[step + 1]
            for ring in range(rings):
                near, far = max(before[ring + 1], before[ring + 3]) - one, max(before[ring], before[ring + 4]) - two
                after[ring + 2] = here[ring] + max(before[ring + 2], max(near, far))
        at = int(np.argmax(total[length]))
        for step in range(length - 1, run_in - 1, -1):
            if step < spokes + run_in:
                spoke, ring = step - run_in, min(max(at - 2, 1), rings - 2)
                inner, peak, outer = fall[spoke, ring - 1], fall[spoke, ring], fall[spoke, ring + 1]
                curvature = 2 * peak - inner - outer
                shift = min(max((outer - inner) / (2 * curvature), -0.5), 0.5) if curvature > 0 else 0.0
                edges[i, spoke], falls[i, spoke] = ring + shift, peak
            came_from, best = at, total[step, at]
            for move in (-1, 1, -2, 2):
                offer = total[step, at + move] - (one if abs(move) == 1 else two)
                if offer > best:
                    came_from, best = at + move, offer
            at = came_from
    return edges, falls


@compiled
def fit_ellipses(radii: Array, directions: Array, axes: Array) -> tuple[Array, Array]:
    """The centroid's offset in px and the symmetric axes of the ellipse with the moments of each outline."""
    count, spokes = radii.shape
    offsets, fitted = np.empty((count, 2)), np.empty((count, 2, 2))
    ys, xs = np.empty(spokes), np.empty(spokes)
    for i in range(count):
        for k in range(spokes):
            ys[k] = radii[i, k] * (axes[i, 0, 0] * directions[k, 0] + axes[i, 0, 1] * directions[k, 1])
            xs[k] = radii[i, k] * (axes[i, 1, 0] * directions[k, 0] + axes[i, 1, 1] * directions[k, 1])
        area = y = x = yy = xx = yx = 0.0
        for k in range(spokes):
            y0, x0, y1, x1 = ys[k - 1], xs[k - 1], ys[k], xs[k]
            cross = x0 * y1 - x1 * y0
            area, y, x = area + cross, y + cross * (y0 + y1), x + cross * (x0 + x1)
            yy, xx = yy + cross * (y0 * y0 + y0 * y1 + y1 * y1), xx + cross * (x0 * x0 + x0 * x1 + x1 * x1)
            yx += cross * (2 * y0 * x0 + y0 * x1 + y1 * x0 + 2 * y1 * x1)
        y, x = y / (3 * area), x / (3 * area)
        # An ellipse's squared axes are four times its variances; the axes are that matrix's square root.
        yy, xx, yx = 4 * (yy / (6 * area) - y * y), 4 * (xx / (6 * area) - x * x), 4 * (yx / (12 * area) - y * x)
        root = np.sqrt(max(yy * xx - yx * yx, 0.0))
        norm = np.sqrt(yy + xx + 2 * root)
        offsets[i, 0], offsets[i, 1] = y, x
        fitted[i, 0, 0], fitted[i, 1, 1] = (yy + root) / norm, (xx + root) / norm
        fitted[i, 0, 1] = fitted[i, 1, 0] = yx / norm
    return offsets, fitted


def semi_axes(axes: Array) -> tuple[Array, Array]:
    """The long and the short radius of each ellipse."""
    middle = (axes[:, 0, 0] + axes[:, 1, 1]) / 2
    spread = np.sqrt((axes[:, 0, 0] - middle) ** 2 + axes[:, 0, 1] ** 2)
    return middle + spread, middle - spread


def ellipse_levels(axes: Array, offsets: Array) -> Array:
    """For offsets in 1/256 px from the ellipses' centres: 0 at the centre, 1 on the outline, and so on."""
    a, b, c, dy, dx = axes[:, 0, 0], axes[:, 0, 1], axes[:, 1, 1], offsets[:, 0], offsets[:, 1]
    return np.asarray(np.sqrt((c * dy - b * dx) ** 2 + (a * dx - b * dy) ** 2) / ((a * c - b * b) * SUBPIXELS))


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
