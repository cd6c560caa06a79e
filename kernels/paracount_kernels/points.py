"""Neighbours among points, on the host. Points are int64 rows of (y, x)."""

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled

_BAND_SHIFT = 34


def close_pairs(points: Array, others: Array, distance: int) -> tuple[Array, Array]:
    """Indices (i, j), sorted, of every `points[i]` and `others[j]` that lie within `distance`."""
    # Sorted by band of rows and then by x, a point's neighbours are three short runs.
    band = max(distance, 1)
    keys = (others[:, 0] // band << _BAND_SHIFT) + others[:, 1]
    order = np.argsort(keys, kind="stable")
    lowest = (points[:, 0] // band + np.arange(-1, 2)[:, None] << _BAND_SHIFT) + (points[:, 1] - distance)
    sorted_keys = keys[order]
    runs = np.searchsorted(sorted_keys, lowest), np.searchsorted(sorted_keys, lowest + 2 * distance, "right")
    pairs = np.empty((2, int((runs[1] - runs[0]).sum())), np.int64)
    count = _gather_pairs(np.ascontiguousarray(points), others[order], order, *runs, distance, pairs)
    return pairs[0, :count], pairs[1, :count]


@compiled
def _gather_pairs(
    points: Array, others: Array, order: Array, starts: Array, stops: Array, distance: int, pairs: Array
) -> int:
    count = 0
    for i in range(len(points)):
        first = count
        for band in range(3):
            for j in range(starts[band, i], stops[band, i]):
                if (others[j, 0] - points[i, 0]) ** 2 + (others[j, 1] - points[i, 1]) ** 2 <= distance * distance:
                    slot = count
                    while slot > first and pairs[1, slot - 1] > order[j]:
                        pairs[1, slot] = pairs[1, slot - 1]
                        slot -= 1
                    pairs[0, count], pairs[1, slot] = i, order[j]
                    count += 1
    return count


def best_per_group(groups: Array, cost: Array) -> Array:
    """For each group, from 0, that occurs: the index of its lowest cost. The first wins a tie."""
    best = np.full(groups.max(initial=-1) + 1, -1)
    _lowest(np.ascontiguousarray(groups, np.int64), np.ascontiguousarray(cost, np.float64), best)
    return best[best >= 0]


@compiled
def _lowest(groups: Array, cost: Array, best: Array) -> None:
    for k in range(len(groups)):
        if best[groups[k]] < 0 or cost[k] < cost[best[groups[k]]]:
            best[groups[k]] = k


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


def position_keys(table: Array) -> Array:
    """One number per row that sorts as the position in its `centre` column does."""
    return np.asarray(table["centre"][:, 0] << 32 | table["centre"][:, 1])


def in_order(table: Array) -> Array:
    """A table's rows by position: top to bottom, then left to right."""
    return np.asarray(table.take(np.argsort(position_keys(table), kind="stable")))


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
