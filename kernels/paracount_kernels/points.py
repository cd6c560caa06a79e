"""Neighbours among points, on the host. Points are int64 rows of (y, x)."""

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled


def close_pairs(points: Array, others: Array, distance: int) -> tuple[Array, Array]:
    """Indices (i, j), in order of i, of every `points[i]` and `others[j]` that lie within `distance`."""
    order = np.argsort(others[:, 0], kind="stable")
    ys, xs = others[order, 0], others[order, 1]
    starts = np.searchsorted(ys, points[:, 0] - distance)
    pairs = _sweep(points[:, 0].copy(), points[:, 1].copy(), ys, xs, starts, distance)
    return pairs[:, 0], order[pairs[:, 1]]


@compiled
def _sweep(ys: Array, xs: Array, other_ys: Array, other_xs: Array, starts: Array, distance: int) -> Array:
    pairs = np.empty((0, 2), np.int64)
    for filling in (False, True):
        count = 0
        for i in range(len(ys)):
            for j in range(starts[i], len(other_ys)):
                dy, dx = other_ys[j] - ys[i], other_xs[j] - xs[i]
                if dy > distance:
                    break
                if abs(dx) <= distance and dy * dy + dx * dx <= distance * distance:
                    if filling:
                        pairs[count, 0], pairs[count, 1] = i, j
                    count += 1
        if not filling:
            pairs = np.empty((count, 2), np.int64)
    return pairs


def best_per_group(groups: Array, cost: Array) -> Array:
    """For each group that occurs, the index of its lowest cost; the first wins a tie."""
    order = np.lexsort((cost, groups))
    return order[np.flatnonzero(np.diff(groups[order], prepend=-1))]


def suppress(scores: Array, first: Array, second: Array, rounds: int) -> Array:
    """Which points survive, where `first[k]` and `second[k]` are rivals and the higher score, or earlier point, wins.

    Each round keeps the points that no living rival beats, and removes their rivals. Unlike a greedy pass,
    a point's fate then depends only on points within `2 * rounds - 1` steps of it.
    """
    distinct = first != second
    first, second = first[distinct], second[distinct]
    first_wins = (scores[first] > scores[second]) | ((scores[first] == scores[second]) & (first < second))
    winner, loser = np.where(first_wins, first, second), np.where(first_wins, second, first)
    alive = np.ones(len(scores), bool)
    kept = alive
    for _ in range(rounds):
        kept = alive.copy()
        kept[loser[alive[winner]]] = False
        alive[loser[kept[winner]]] = False
    return kept


def in_order(table: Array) -> Array:
    """A table's rows by the position in its `centre` column: top to bottom, then left to right."""
    return np.asarray(table[np.lexsort(table["centre"].T[::-1])])


def connected_groups(count: int, first: Array, second: Array) -> Array:
    """For each of `count` points, the lowest index that a chain of the pairs links it to."""
    groups = np.arange(count)
    _join(groups, first, second)
    return groups


@compiled
def _join(parents: Array, first: Array, second: Array) -> None:
    for k in range(len(first)):
        a, b = first[k], second[k]
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            parents[b] = parents[parents[b]]
            b = parents[b]
        parents[max(a, b)] = min(a, b)
    for point in range(len(parents)):
        parents[point] = parents[parents[point]]
