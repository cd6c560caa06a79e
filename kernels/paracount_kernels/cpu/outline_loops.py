"""Loops that trace outlines on ring samples, and fit ellipses to them."""

import numpy as np
from numpy import float32, int32, uint64

from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.jit import compiled

# An outline pays this much for each ring that it steps in or out, and gains 1 on the object's strongest edge.
_BEND_COST = 0.11
# A rise is the edge of a brighter neighbour, and ends the object too.
_RISE_GAIN = 0.35
_BATCH = 64


@compiled
def blank_outside(samples: Array, pattern: Array, centres: Array, axes: Array, height: int, width: int) -> Array:
    count, rings, spokes = samples.shape
    outside = np.zeros((count, rings), np.float32)
    farthest = max(max(pattern.ravel()), -min(pattern.ravel()))
    for i in range(count):
        y, x = centres[i, 0] + SUBPIXELS // 2, centres[i, 1] + SUBPIXELS // 2
        reach = farthest * (abs(axes[i, 0, 0]) + abs(axes[i, 0, 1]) + abs(axes[i, 1, 1]))
        if min(min(y, height * SUBPIXELS - y), min(x, width * SUBPIXELS - x)) > reach:
            continue
        lowest = min(samples[i].ravel())
        for k in range(rings * spokes):
            down = y + int(axes[i, 0, 0] * pattern[k, 0] + axes[i, 0, 1] * pattern[k, 1])
            across = x + int(axes[i, 1, 0] * pattern[k, 0] + axes[i, 1, 1] * pattern[k, 1])
            if not (0 <= down < height * SUBPIXELS and 0 <= across < width * SUBPIXELS):
                samples[i, k // spokes, k % spokes] = lowest
                outside[i, k // spokes] += 1 / spokes
    return outside


@compiled
def trace_edges(samples: Array, prior: Array) -> tuple[Array, Array]:
    """Objects go in batches, along the last axis of each work array, so that each has a lane of a vector."""
    count, rings, spokes = samples.shape
    run_in = spokes // 4
    edges, falls = np.empty((count, spokes), float32), np.empty((count, spokes), float32)
    fall, gain = np.zeros((rings, spokes, _BATCH), float32), np.empty((rings, spokes, _BATCH), float32)
    total = np.full((spokes + 2 * run_in + 1, rings + 4, _BATCH), -1e9, float32)
    moves = np.empty(total.shape, np.int32)
    for first in range(0, count, _BATCH):
        batch = samples[first : first + _BATCH]
        _edge_gains(batch, prior, fall, gain)
        _best_paths(gain, run_in, total, moves)
        _follow_paths(total[-1], moves, fall, run_in, edges[first : first + _BATCH], falls[first : first + _BATCH])
    return edges, falls


@compiled
def _edge_gains(samples: Array, prior: Array, fall: Array, gain: Array) -> None:
    rings, spokes, lanes = fall.shape
    mean, strongest = np.empty(lanes, float32), np.ones(lanes, float32)
    for ring in range(1, rings - 1):
        for i in range(lanes):
            mean[i] = 0
        for spoke in range(spokes):
            for i in range(len(samples)):
                fall[ring, spoke, i] = int32(int32(samples[i, ring - 1, spoke]) - samples[i, ring + 1, spoke])
            for i in range(lanes):
                mean[i] += max(fall[ring, spoke, i], float32(0))
        for i in range(lanes):
            strongest[i] = max(strongest[i], mean[i] / float32(spokes) * prior[ring])
    for ring in range(rings):
        weight = prior[ring]
        for spoke in range(spokes):
            for i in range(lanes):
                share = fall[ring, spoke, i] / strongest[i]
                gain[ring, spoke, i] = min(max(share, float32(-_RISE_GAIN) * share), float32(1.5)) * weight


@compiled
def _best_paths(gain: Array, run_in: int, total: Array, moves: Array) -> None:
    """By step and ring, the best path's total and its last move. Rings have a margin of two that no path enters."""
    rings, spokes, lanes = gain.shape
    one, two = float32(_BEND_COST), float32(2.5 * _BEND_COST)
    for ring in range(rings):
        for i in range(lanes):
            total[0, ring + 2, i] = 0
    for step in range(len(total) - 1):
        spoke = uint64((step - run_in) % spokes)
        for ring in range(rings):
            for i in range(lanes):
                best, move = total[step, ring + 2, i], int32(0)
                for other, cost in ((1, one), (3, one), (0, two), (4, two)):
                    offer = total[step, uint64(ring + other), i] - cost
                    best, move = (offer, int32(other - 2)) if offer > best else (best, move)
                total[step + 1, ring + 2, i], moves[step, ring + 2, i] = gain[ring, spoke, i] + best, move


@compiled
def _follow_paths(ends: Array, moves: Array, fall: Array, run_in: int, edges: Array, falls: Array) -> None:
    rings, spokes, _ = fall.shape
    at = np.zeros(len(edges), np.int64)
    for ring in range(1, len(ends)):
        for i in range(len(at)):
            at[i] = ring if ends[ring, i] > ends[uint64(at[i]), i] else at[i]
    for spoke in range(spokes + run_in - 1, -1, -1):
        for i in range(len(at) if spoke < spokes else 0):
            ring = min(max(at[i] - 2, 1), rings - 2)
            inner, peak, outer = fall[ring - 1, spoke, i], fall[ring, spoke, i], fall[ring + 1, spoke, i]
            curvature = 2 * peak - inner - outer
            shift = min(max((outer - inner) / (2 * curvature), -0.5), 0.5) if curvature > 0 else 0.0
            edges[i, spoke], falls[i, spoke] = ring + shift, peak
        for i in range(len(at)):
            at[i] += moves[spoke + run_in, uint64(at[i]), i]


@compiled
def fit_ellipses(radii: Array, directions: Array, axes: Array) -> tuple[Array, Array]:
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
