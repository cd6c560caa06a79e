"""The concave regions of a shape's contours, and how they pair up: equations 4 to 11."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled, inlined

# One harmonic is an ellipse, which has no concavity; a pair of touching cells needs three.
_LEAST_HARMONICS = 3
_SMALLEST_HOLE_POINTS = 8
# The columns that `_concave_regions` gives: the apex, the direction and the angle.
_X, _Y, _DX, _DY, _ANGLE, _COLUMNS = range(6)


@dataclass(frozen=True)
class Concavities:
    """One row per concave region: its point of highest curvature (x, y), its direction v, and its angle psi."""

    apexes: Array
    directions: Array
    angles: Array


def find_concavities(mask: Array, points_per_harmonic: float, psi: float) -> Concavities:
    """Those no blunter than psi, of the outer contour and of the holes of a connected uint8 mask."""
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    rows = [
        _concave_regions(smooth_contour(contour[:, 0], points_per_harmonic), psi)
        for contour in contours
        if len(contour) >= _SMALLEST_HOLE_POINTS
    ]
    table = np.concatenate([np.empty((0, _COLUMNS)), *rows])
    return Concavities(table[:, _X : _Y + 1], table[:, _DX : _DY + 1], table[:, _ANGLE])


@compiled
def smooth_contour(contour: Array, points_per_harmonic: float) -> Array:
    """The contour rebuilt from its L / f lowest elliptic Fourier descriptors. So few are quicker summed than by FFT."""
    length = len(contour)
    harmonics = min(max(_LEAST_HARMONICS, round(length / points_per_harmonic)), length // 2)
    cosines, sines = np.empty(length), np.empty(length)
    turn, wave = np.exp(2j * np.pi / length), 1 + 0j
    for k in range(length):
        cosines[k], sines[k], wave = wave.real, wave.imag, wave * turn
    # Each inner loop keeps a sum for each of its steps, so it is vectorised without changing the order of any sum.
    a, b, c, d = [np.zeros(harmonics + 1) for _ in range(4)]
    cos, sin = np.ones(harmonics + 1), np.zeros(harmonics + 1)
    for k in range(length):
        x, y = float(contour[k, 0]), float(contour[k, 1])
        for n in range(harmonics + 1):
            a[n], b[n], c[n], d[n] = a[n] + x * cos[n], b[n] + x * sin[n], c[n] + y * cos[n], d[n] + y * sin[n]
        _rotate(cos, sin, cosines, sines)
    points, cos, sin = np.zeros((2, length)), np.ones(length), np.zeros(length)
    for n in range(harmonics + 1):
        share = (1 if 2 * n % length == 0 else 2) / length
        for axis, even, odd in ((0, share * a[n], share * b[n]), (1, share * c[n], share * d[n])):
            for k in range(length):
                points[axis, k] += even * cos[k] + odd * sin[k]
        _rotate(cos, sin, cosines, sines)
    return points.T


@inlined
def _rotate(cos: Array, sin: Array, by_cos: Array, by_sin: Array) -> None:
    for k in range(len(cos)):
        cos[k], sin[k] = cos[k] * by_cos[k] - sin[k] * by_sin[k], sin[k] * by_cos[k] + cos[k] * by_sin[k]


@compiled
def _concave_regions(points: Array, psi: float) -> Array:
    """OpenCV keeps the shape on one side of outer contours and holes alike, so one sign of turn is concave in both."""
    length = len(points)
    curvature = np.empty(length)
    for k in range(length):
        after = k + 1 if k + 1 < length else 0
        ax, ay = points[k, 0] - points[k - 1, 0], points[k, 1] - points[k - 1, 1]
        bx, by = points[after, 0] - points[k, 0], points[after, 1] - points[k, 1]
        chord = np.sqrt((ax + bx) ** 2 + (ay + by) ** 2)
        curvature[k] = (ax * by - ay * bx) / (chord**3 + 1e-9)
    # A round hole is concave all the way. Its corners are then its regions, parted where it is flatter than its mean.
    least = max(curvature.mean(), 0.0) if curvature.min() > 0 else 0.0
    start = np.argmin(curvature)
    rows, count, first, apex = np.empty((length, _COLUMNS)), 0, -1, 0
    for k in range(start + 1, start + length + 1):
        here = k if k < length else k - length
        if curvature[here] > least + 1e-9:
            if first < 0:
                first, apex = (k - 1) % length, here
            elif curvature[here] > curvature[apex]:
                apex = here
        elif first >= 0:
            ux, uy = points[apex, 0] - points[first, 0], points[apex, 1] - points[first, 1]
            wx, wy = points[apex, 0] - points[here, 0], points[apex, 1] - points[here, 1]
            rows[count, _X], rows[count, _Y] = points[apex, 0], points[apex, 1]
            rows[count, _DX], rows[count, _DY] = ux + wx, uy + wy
            rows[count, _ANGLE] = np.arctan2(abs(ux * wy - uy * wx), ux * wx + uy * wy)
            count, first = count + (rows[count, _ANGLE] <= psi), -1
    return rows[:count]


def matching_costs(regions: Concavities, weights: tuple[float, float, float]) -> Array:
    """Kappa for every pair, from the regions' alignment, sharpness and distance."""
    return _matching_costs(regions.apexes, regions.directions, regions.angles, weights)


@compiled
def _matching_costs(apexes: Array, directions: Array, angles: Array, weights: tuple[float, float, float]) -> Array:
    alignment_weight, sharpness_weight, distance_weight = weights
    count, farthest = len(angles), 1e-9
    costs, distances = np.zeros((count, count)), np.empty((count, count))
    for a, b in np.ndindex(count, count):
        distances[a, b] = np.hypot(apexes[b, 0] - apexes[a, 0], apexes[b, 1] - apexes[a, 1])
        farthest = max(farthest, float(distances[a, b]))
    for a, b in np.ndindex(count, count):
        vx, vy, dx, dy = directions[a, 0], directions[a, 1], apexes[b, 0] - apexes[a, 0], apexes[b, 1] - apexes[a, 1]
        alignment = np.arctan2(abs(vx * dy - vy * dx), vx * dx + vy * dy)
        cost = (alignment_weight * alignment + sharpness_weight * angles[a]) / np.pi
        cost += distance_weight * distances[a, b] / farthest
        costs[a, b] += cost / 2
        costs[b, a] += cost / 2
    return costs


@compiled
def pair_greedily(costs: Array, gamma: float) -> list[tuple[int, int]]:
    """The cheapest pair, then the cheapest of the rest, while the cost is at most gamma."""
    pairs: list[tuple[int, int]] = []
    costs = costs.copy()
    np.fill_diagonal(costs, np.inf)
    while True:
        first, second = divmod(int(costs.argmin()), len(costs))
        if costs[first, second] > gamma:
            return pairs
        pairs.append((first, second))
        costs[first] = costs[second] = costs[:, first] = costs[:, second] = np.inf
