"""From a blob to the one convex cell around it: clustering, separation, refinement and forced separation."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.leishmania.published.concavities import (
    Concavities,
    find_concavities,
    matching_costs,
    pair_greedily,
)
from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled

# The paper lowers psi and raises gamma, but does not say by how much or how often.
_REFINEMENTS, _PSI_STEP, _GAMMA_STEP = 3, math.pi / 6, 0.08
# The smoothed contour lies a little inside the mask, so cuts run this far past it.
_OVERSHOOT_PX = 3.0


@dataclass(frozen=True)
class Separation:
    points_per_harmonic: float
    psi: float
    gamma: float
    weights: tuple[float, float, float]


@compiled
def cluster_bounds(pixels: Array, clusters: int, seed: int) -> Array:
    """The levels that part the clusters of k-means on 16-bit pixels.

    Lloyd's algorithm starts from the extremes and from `seed`, a level that should have a separate cluster.
    """
    low, high = np.int64(pixels.min()), np.int64(pixels.max())
    width = (high - low) // 1024 + 1
    counts = np.zeros(1024, np.int64)
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            counts[np.uint32(pixels[y, x] - low) // np.uint32(width)] += 1
    totals, masses = np.zeros(1025, np.int64), np.zeros(1025, np.int64)
    for level in range(1024):
        totals[level + 1], masses[level + 1] = totals[level] + counts[level], masses[level] + level * counts[level]
    top, middle = (high - low) / width, (seed - low) / width
    centres, bounds = np.zeros(clusters), np.zeros(clusters - 1)
    for k in range(1, clusters):
        centres[k] = middle + (top - middle) * (k - 1) / (clusters - 2) if clusters > 2 else top
    for _ in range(50):
        moved, level = 0.0, 0
        for k in range(clusters - 1):
            bounds[k] = (centres[k] + centres[k + 1]) / 2
        for k in range(clusters):
            stop = 1024 if k == clusters - 1 else min(max(int(bounds[k]) + 1, level), 1024)
            total, mass, level = totals[stop] - totals[level], masses[stop] - masses[level], stop
            if total:
                moved, centres[k] = moved + abs(mass / total - centres[k]), mass / total
        if moved == 0:
            break
    for k in range(clusters - 1):
        bounds[k] = low + (np.floor(bounds[k]) + 1) * width
    return bounds


def region_at(mask: Array, point: tuple[int, int]) -> Array | None:
    """The 4-connected part of a uint8 mask that holds the point (x, y)."""
    if not mask[point[1], point[0]]:
        return None
    filled = mask.copy()
    cv2.floodFill(filled, None, point, 2)
    return filled >> 1


def separate(mask: Array, point: tuple[int, int], rules: Separation) -> Array | None:
    """The convex region S around the point, or None if there is none."""
    region = region_at(mask, point)
    for refinement in range(_REFINEMENTS + 1):
        if region is None:
            return None
        concavities = find_concavities(region, rules.points_per_harmonic, rules.psi - refinement * _PSI_STEP)
        if not len(concavities.angles):
            return region
        cuts = _cuts(region, concavities, rules.gamma + refinement * _GAMMA_STEP, rules, forced=refinement > 0)
        cv2.polylines(region, np.rint(cuts).astype(np.int32), False, 0)
        region[point[1], point[0]] = 1
        region = region_at(region, point)
    return None


def _cuts(
    region: Array, concavities: Concavities, gamma: float, rules: Separation, *, forced: bool
) -> list[tuple[Array, ...]]:
    apexes = concavities.apexes
    outward = -concavities.directions / np.maximum(np.hypot(*concavities.directions.T), 1e-9)[:, None]
    mouths = apexes + _OVERSHOOT_PX * outward
    if len(apexes) == 1:
        return [(mouths[0], apexes[0] - outward[0] * sum(region.shape))] if forced else []
    pairs = pair_greedily(matching_costs(concavities, rules.weights), gamma)
    return [(mouths[a], apexes[a], apexes[b], mouths[b]) for a, b in pairs]
